version: 1
name: lightning
subject:
  command: python lightning_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --devices {world_size} --average {average}
params: {global_batch: 12, steps: 5, average: rows}
grid:
  world_size: [1, 2]
  accumulation: [1, 3]
include:
  - {world_size: 2, accumulation: 3, average: tokens}
expect:
  - {when: {average: tokens}, verdict: mismatch, step: 1, why: Lightning takes the mean of each micro-batch's mean}
