# The built-in trainer in 72 layouts, each against one device, and three known bugs that the gate must catch.
version: 1
name: quickstart
subject: builtin
params: {global_batch: 16, steps: 10}
grid:
  world_size: [1, 2, 4]
  accumulation: [1, 2, 4]
  loss: [model, custom]
  zero: [0, 1, 2, 3]
include:
  - {world_size: 1, accumulation: 4, fault: mean_of_means}
  - {world_size: 2, accumulation: 1, loss: custom, fault: custom_loss_not_rescaled}
  - {world_size: 4, accumulation: 1, zero: 2, fault: shard_local_grad_norm}
expect:
  - when: {fault: mean_of_means}
    verdict: mismatch
    step: 1
    why: each micro-batch takes the mean over its own tokens
  - when: {fault: custom_loss_not_rescaled}
    verdict: mismatch
    step: 1
    ratio: 0.5
    why: a user's loss is averaged over the ranks twice
  - when: {fault: shard_local_grad_norm}
    verdict: mismatch
    metric: grad_norm
    why: each rank clips by the norm of its own shard
