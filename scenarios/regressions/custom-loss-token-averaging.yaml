# transformers#35743: a user's loss function, with tokens averaged across devices.
version: 1
name: custom-loss-token-averaging
subject: builtin
params: {global_batch: 24, steps: 7, eval_every: 3}
grid:
  world_size: [1, 2, 4]
  accumulation: [1, 3]
  loss: [model, custom]
include:
  - {world_size: 2, accumulation: 3, loss: custom, fault: custom_loss_not_rescaled}
  - {world_size: 4, accumulation: 3, loss: custom, fault: custom_loss_not_rescaled}
  - {world_size: 2, loss: custom, fault: eval_loss_rescaled}
  - {world_size: 2, loss: model, fault: rank_local_token_count}
expect:
  - when: {fault: custom_loss_not_rescaled, world_size: 2}
    verdict: mismatch
    ratio: 0.5
    why: the loss is divided by the tokens of all ranks, and then averaged over the ranks
  - when: {fault: custom_loss_not_rescaled, world_size: 4}
    verdict: mismatch
    ratio: 0.25
    why: the same, and the ratio follows the world size
  - when: {fault: eval_loss_rescaled}
    verdict: mismatch
    metric: eval_loss
    ratio: 2
    why: the factor that training needs is applied in evaluation too
  - when: {fault: rank_local_token_count}
    verdict: mismatch
    step: 1
    why: each rank divides by its own token count
require: [loss, grad_norm, eval_loss, gradients]
