# optimum-neuron#774: a masked model under tensor parallelism. The causes of its NaN and of its slow end are not
# public, so those two controls model the symptoms.
version: 1
name: bert-tensor-parallel
subject: builtin
params: {model: masked, global_batch: 12, steps: 7, dropout: 0.1}
grid:
  world_size: [2, 4]
  tensor_parallel: [1, 2, 4]
  sequence_parallel: [false, true]
exclude:
  - {world_size: 2, tensor_parallel: 4}
  - {tensor_parallel: 1, sequence_parallel: true}
include:
  - {world_size: 2, tensor_parallel: 2, fault: tp_rank0_grad_norm}
  - {world_size: 2, tensor_parallel: 2, fault: tp_ignore_index}
  - {world_size: 2, tensor_parallel: 2, accumulation: 6, fault: tp_empty_shard_nan}
  - {world_size: 2, tensor_parallel: 2, fault: slow_teardown}
expect:
  - when: {fault: tp_rank0_grad_norm}
    verdict: mismatch
    metric: grad_norm
    why: the norm leaves out the other tensor rank's gradients
  - when: {fault: tp_ignore_index}
    verdict: mismatch
    step: 1
    why: the vocabulary-parallel loss counts positions that have no label
  - when: {fault: tp_empty_shard_nan}
    verdict: nonfinite
    why: a rank with no target in its part of the vocabulary divides 0 by 0
  - when: {fault: slow_teardown}
    verdict: hang
    why: a rank stays on after the last step
exit_timeout: 3
