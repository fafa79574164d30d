version: 1
subject:
  command: python conv.py --micro-batch {micro_batch} --accumulation {accumulation} --norm {norm} --precision {format}
           --bug {bug}
  device: cuda
params: {global_batch: 16, world_size: 2, accumulation: 2, norm: group, bug: none}
reference: {params: {bug: none}}
grid: {format: [fp32, bf16]}
include:
  - {format: fp32, norm: sync, accumulation: 1}
  - {format: fp32, bug: undivided}
expect:
  - {when: {bug: undivided}, verdict: mismatch, why: the loss is not divided by the number of micro-batches}
timeout: 90
