version: 1
name: ddp
subject:
  command: python ddp_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --count-tokens {count}
params: {global_batch: 12, steps: 5, count: step}
grid:
  world_size: [1, 2, 3]
  accumulation: [1, 2]
include:
  - {world_size: 2, accumulation: 2, count: micro-batch}
expect:
  - {when: {count: micro-batch}, verdict: mismatch, step: 1, why: a mean of means weights short rows too much}
