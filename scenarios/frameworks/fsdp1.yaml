version: 1
name: fsdp1
subject:
  command: python fsdp_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --shard {shard} --undo-average {undo_average}
params: {global_batch: 12, steps: 5, accumulation: 2, undo_average: "on"}
reference:
  params: {shard: none, undo_average: "on"}
grid:
  world_size: [1, 3]
  shard: [fsdp1, fsdp1-flat]
include:
  - {world_size: 3, shard: fsdp1, undo_average: "off"}
expect:
  - {when: {undo_average: "off"}, verdict: mismatch, metric: gradients, ratio: 0.333, why: gradients are averaged twice}
