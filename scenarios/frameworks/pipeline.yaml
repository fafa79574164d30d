version: 1
name: pipeline
subject:
  command: python pipeline_train.py --micro-batch {micro_batch} --steps {steps} --schedule {schedule} --scale {scale}
params: {global_batch: 8, steps: 3, world_size: 2, pipeline_parallel: 2, scale: "on"}
grid:
  schedule: [GPipe, 1F1B, Interleaved1F1B, InterleavedZeroBubble]
include:
  - {schedule: 1F1B, scale: "off"}
reference: {params: {schedule: GPipe, scale: "on"}}
expect:
  - {when: {scale: "off"}, verdict: mismatch, metric: gradients, ratio: 4, why: the four micro-batches add up}
