version: 1
subject:
  command: python llama.py --micro-batch {micro_batch} --accumulation {accumulation} --wrapper {wrapper}
           --precision {format} --bug {bug}
  device: cuda
params: {global_batch: 16, world_size: 2, accumulation: 2, bug: none}
reference: {params: {wrapper: ddp, bug: none}}
grid:
  wrapper: [ddp, fsdp2]
  format: [fp32, tf32, bf16, fp16]
include:
  - {wrapper: ddp, format: tf32, bug: undivided}
  - {wrapper: fsdp2, format: bf16, bug: undivided}
expect:
  - {when: {bug: undivided}, verdict: mismatch, why: the loss is not divided by the number of micro-batches}
timeout: 90
