version: 1
name: resume-trainer
subject:
  command: python resume_trainer_train.py --out {out} --micro-batch {micro_batch} --accumulation {accumulation}
           --steps {steps} --tune {tune} --forget {forget}
  resume: {args: [--resume]}
  saved: final
params: {global_batch: 12, steps: 7, world_size: 2, accumulation: 2, resume_at: 4, forget: nothing}
reference:
  params: {forget: nothing}
grid:
  tune: [all, lora]
include:
  - {tune: all, forget: optimizer}
  - {tune: all, forget: rows}
expect:
  - {when: {forget: optimizer}, verdict: mismatch, metric: resume, step: 5, why: save_only_model leaves the moments out}
  - {when: {forget: rows}, verdict: mismatch, metric: samples, step: 5, why: ignore_data_skip starts the epoch again}
