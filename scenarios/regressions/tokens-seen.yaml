# transformers#31974: the gather behind the count of tokens seen. The cells on cuda need a GPU, and are skipped
# without one.
version: 1
name: tokens-seen
subject: builtin
params: {global_batch: 12, steps: 7}
grid:
  world_size: [1, 2, 3]
  accumulation: [1, 2]
  padding: [dynamic, fixed]
include:
  - {world_size: 2, device: cuda, backend: nccl}
  - {world_size: 2, device: cuda, backend: nccl, fault: tokens_seen_on_host}
  - {world_size: 2, accumulation: 2, padding: dynamic, fault: tokens_seen_ragged_gather}
  - {world_size: 2, accumulation: 2, padding: fixed, steps: 5, fault: tokens_seen_ragged_gather}
  - {world_size: 2, fault: tokens_seen_counts_padding}
expect:
  - when: {fault: tokens_seen_on_host}
    verdict: crash
    why: the count is gathered over NCCL while it is still on the CPU
  # With fixed padding and full batches the shapes agree, and the same bug passes. That is how it gets merged.
  - when: {fault: tokens_seen_ragged_gather, padding: dynamic}
    verdict: [crash, hang]
    why: inputs of unequal shape are gathered
  - when: {fault: tokens_seen_counts_padding}
    verdict: mismatch
    metric: tokens_seen
    why: padding is counted
require: [loss, tokens_seen, gradients]
stall_timeout: 5
