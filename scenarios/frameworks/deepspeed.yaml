version: 1
name: deepspeed
subject:
  command: python deepspeed_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --zero {zero} --average {average}
  env: {DS_ACCELERATOR: cpu}
params: {global_batch: 12, steps: 5, accumulation: 2, average: rows}
grid:
  world_size: [1, 3]
  zero: [1, 2, 3]
include:
  - {world_size: 2, zero: 2, average: tokens}
expect:
  - {when: {average: tokens}, verdict: mismatch, step: 1, why: DeepSpeed takes the mean of each micro-batch's mean}
