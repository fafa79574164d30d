version: 1
name: megatron
subject:
  command: python megatron_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --tensor-parallel {tensor_parallel} --pipeline-parallel {pipeline_parallel} --optimizer {optimizer}
           --experts {experts} --bug {bug}
  device: cpu
  env: {TORCHDYNAMO_DISABLE: "1"}  # Megatron would compile its small fused functions in every run.
params:
  {global_batch: 8, steps: 3, world_size: 2, accumulation: 2, tensor_parallel: 1, pipeline_parallel: 1,
   optimizer: plain, experts: 0, bug: none}
grid:
  optimizer: [plain, distributed, overlapped]
include:
  - {optimizer: plain, tensor_parallel: 2}
  - {optimizer: plain, pipeline_parallel: 2}
  - {optimizer: plain, tensor_parallel: 2, world_size: 4}
  - {optimizer: distributed, tensor_parallel: 2, world_size: 4}
  - {optimizer: plain, experts: 4}
  - {optimizer: distributed, accumulation: 4, bug: undivided}
  - {optimizer: plain, tensor_parallel: 2, accumulation: 4, bug: undivided}
reference: {params: {optimizer: plain, bug: none}}
expect:
  - {when: {bug: undivided}, verdict: mismatch, metric: gradients, ratio: 4, why: the clip hides the factor from the loss}
timeout: 300
