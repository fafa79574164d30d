# axolotl#2059: accumulation under ZeRO, with LoRA and checkpointing. The 23 evaluation rows do not divide over the ranks.
version: 1
name: accumulation-zero3
subject: builtin
params: {world_size: 2, global_batch: 16, steps: 7, eval_every: 3, eval_size: 23}
grid:
  accumulation: [1, 4]
  zero: [0, 1, 2, 3]
  lora: [false, true]
  checkpointing: [false, true]
include:
  - {accumulation: 4, zero: 3, lora: true, checkpointing: true, fault: mean_of_means}
  - {accumulation: 4, zero: 3, lora: true, checkpointing: true, fault: divide_after_backward}
  - {accumulation: 4, zero: 3, lora: true, checkpointing: true, fault: pad_row_trained}
  - {accumulation: 4, zero: 3, lora: true, checkpointing: true, fault: eval_loss_rescaled}
expect:
  - when: {fault: mean_of_means}
    verdict: mismatch
    step: 1
    why: each micro-batch takes the mean over its own tokens
  - when: {fault: divide_after_backward}
    verdict: mismatch
    ratio: 4
    why: the division by the accumulation steps reaches the log, but not the gradients
  - when: {fault: pad_row_trained}
    verdict: mismatch
    step: 1
    why: the sharded embedding trains its pad row
  - when: {fault: eval_loss_rescaled}
    verdict: mismatch
    metric: eval_loss
    why: the evaluation loss is multiplied by the number of ranks
require: [loss, grad_norm, eval_loss, gradients, parameters]
