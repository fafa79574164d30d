version: 1
name: experts
subject:
  command: python experts_train.py --micro-batch {micro_batch} --steps {steps} --store {store}
           --divide-experts {divide_experts}
  shards: {"experts.*": {dim: list, over: world_size}}  # Else a difference could be due to a wrong guess.
params: {global_batch: 12, steps: 3, world_size: 2, divide_experts: "on"}
grid:
  store: [list, stack, dtensor]
include:
  - {store: list, divide_experts: "off"}
reference: {params: {divide_experts: "on"}}
expect:
  - when: {divide_experts: "off"}
    verdict: mismatch
    metric: gradients
    step: 1
    why: an expert's gradient is the sum over all ranks' losses, though it needs no reduction
