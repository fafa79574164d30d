version: 1
name: fsdp2
subject:
  command: python fsdp_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --shard {shard} --undo-average {undo_average}
params: {global_batch: 12, steps: 5, shard: fsdp2, undo_average: "on"}
reference:
  params: {shard: none, undo_average: "on"}
grid:
  world_size: [1, 2, 3]
  accumulation: [1, 2]
include:
  - {world_size: 2, accumulation: 1, undo_average: "off"}
expect:
  - when: {undo_average: "off"}
    verdict: mismatch
    metric: gradients
    ratio: 0.5
    why: FSDP averages gradients that are already divided by the tokens of all ranks
