version: 1
name: torchtitan
subject:
  setup: python make_inputs.py {shared}
  command: python -m torchtitan.train --module {module} --config {config} --dump_folder {out}
           --hf_assets_path {shared}/model --dataloader.dataset_path {shared}/texts --debug.seed 0
           --training.steps {steps} --training.seq_len {length} --training.local_batch_size {micro_batch}
           --training.global_batch_size {global_batch} --training.mixed_precision_param float32
           --training.disable_cuda_graphs --parallelism.tensor_parallel_degree {tensor_parallel}
           --parallelism.pipeline_parallel_degree {pipeline_parallel}
           --parallelism.pipeline_parallel_schedule {schedule} --parallelism.spmd_backend partial_dtensor
  device: cpu
  logs: {rank: -1}  # A pipeline's other stages log a loss of -1.
  pin: [weights, samples, noise]  # Each layout draws its own weights and packs its own rows, so this saves a look.
  env: {HF_HUB_OFFLINE: "1", HF_DATASETS_CACHE: "{shared}/cache", TORCHDYNAMO_DISABLE: "1"}
params:
  {global_batch: 4, steps: 2, length: 32, world_size: 2, tensor_parallel: 1, pipeline_parallel: 1, schedule: 1F1B,
   module: llama3, config: llama3_debugmodel}
grid:
  accumulation: [2]
include:
  - {accumulation: 1, tensor_parallel: 2}
  - {accumulation: 1, pipeline_parallel: 2}
  - {accumulation: 1, pipeline_parallel: 2, schedule: Interleaved1F1B}
  - {accumulation: 1, module: torchtitan_configs, config: local_mean}
reference: {params: {schedule: 1F1B}}
expect:
  - {when: {config: local_mean}, verdict: mismatch, metric: gradients, ratio: 2, why: torchtitan sums over the ranks}
timeout: 900
stall_timeout: 300
