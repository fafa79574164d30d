version: 1
name: resume-deepspeed
subject:
  command: python resume_deepspeed_train.py --out {out} --micro-batch {micro_batch} --accumulation {accumulation}
           --steps {steps} --zero {zero} --export {export} --forget {forget}
  env: {DS_ACCELERATOR: cpu}
  resume: {args: [--resume]}
  saved: final*
params: {global_batch: 12, steps: 5, world_size: 2, accumulation: 2, zero: 3, resume_at: 3, forget: nothing}
reference:
  params: {export: gathered, forget: nothing}
grid:
  export: [gathered, checkpoint]
include:
  - {export: state-dict, resume_at: 0}
  - {export: gathered, forget: optimizer}
expect:
  - {when: {export: state-dict}, verdict: mismatch, metric: saved, why: under ZeRO-3 the model holds only placeholders}
  - {when: {forget: optimizer}, verdict: mismatch, metric: resume, step: 4, why: the moments are not loaded}
