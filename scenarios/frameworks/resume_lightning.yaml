version: 1
name: resume-lightning
subject:
  command: python resume_lightning_train.py --out {out} --micro-batch {micro_batch} --accumulation {accumulation}
           --steps {steps} --devices {world_size} --limit {limit}
  resume: {args: [--resume]}
  saved: final.ckpt
params: {global_batch: 12, steps: 6, world_size: 2, accumulation: 2, limit: epochs}
reference:
  params: {limit: epochs}
grid:
  resume_at: [3, 4]
include:
  - {resume_at: 3, limit: steps}
expect:
  - when: {resume_at: 4}
    verdict: mismatch
    metric: samples
    step: 5
    why: within an epoch, Lightning starts a plain DataLoader from its first row again
  - when: {limit: steps}
    verdict: mismatch
    metric: samples
    step: 4
    why: with max_steps, Lightning 2.6 follows a checkpoint from the end of an epoch with an epoch of one batch
