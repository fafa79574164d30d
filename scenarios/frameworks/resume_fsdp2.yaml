version: 1
name: resume-fsdp2
subject:
  command: python resume_fsdp2_train.py --out {out} --micro-batch {micro_batch} --steps {steps}
           --state-dict {state_dict} --forget {forget}
  resume: {args: [--resume]}
  saved: latest
params: {global_batch: 12, steps: 5, world_size: 2, resume_at: 3, forget: nothing}
reference:
  params: {state_dict: full, forget: nothing}
grid:
  state_dict: [full, sharded]
  resume_world_size: [2, 3]
include:
  - {state_dict: sharded, resume_world_size: 3, forget: optimizer}
  - {state_dict: own-shard, resume_at: 0, resume_world_size: 0}
expect:
  - {when: {forget: optimizer}, verdict: mismatch, metric: resume, step: 4, why: the moments are dropped}
  - {when: {state_dict: own-shard}, verdict: mismatch, metric: saved, why: the first rank saves only its own shards}
