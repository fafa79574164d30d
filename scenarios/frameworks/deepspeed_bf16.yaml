version: 1
name: deepspeed_bf16
subject:
  command: python deepspeed_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --zero {zero} --precision bf16 --average {average}
  env: {DS_ACCELERATOR: cpu}
params: {global_batch: 12, steps: 5, world_size: 2, accumulation: 3, average: rows}
reference:
  # In bf16, stage 0 is no reference: see its entry under `expect`.
  params: {zero: 1}
grid:
  zero: [2, 3]
include:
  - {zero: 2, average: tokens}
  - {zero: 0}
expect:
  - {when: {average: tokens}, verdict: mismatch, step: 1, why: DeepSpeed takes the mean of each micro-batch's mean}
  - when: {zero: 0}
    verdict: mismatch
    metric: parameters
    step: 1
    why: DeepSpeed 0.20 sets Adam up with an empty step here, which makes its first updates smaller
