# llm-on-ray#88: accumulation together with mixed precision and checkpointing. The learning rate is a fine-tuning's,
# so that an update is smaller than the last bit of a bf16 weight.
version: 1
name: accumulation-mixed-precision
subject: builtin
params: {global_batch: 16, steps: 7, learning_rate: 1e-4}
grid:
  world_size: [1, 2]
  accumulation: [1, 4]
  precision: [fp32, bf16, fp16]
  checkpointing: [false, true]
include:
  - {world_size: 2, accumulation: 4, precision: bf16, fault: accumulate_twice}
  - {world_size: 2, accumulation: 4, precision: bf16, fault: divide_twice}
  - {world_size: 2, accumulation: 4, precision: bf16, fault: schedule_per_micro_batch}
  - {world_size: 2, accumulation: 4, precision: bf16, fault: no_master_weights}
expect:
  - when: {fault: accumulate_twice}
    verdict: mismatch
    metric: parameters
    why: the loop and its wrapper each skip updates, so none happens
  - when: {fault: divide_twice}
    verdict: mismatch
    ratio: 0.25
    why: the loop and its wrapper each divide by the accumulation steps
  - when: {fault: schedule_per_micro_batch}
    verdict: mismatch
    metric: learning_rate
    why: the schedule moves on with every micro-batch
  - when: {fault: no_master_weights}
    verdict: mismatch
    metric: parameters
    why: the weights are kept in bf16, which loses small updates
