# What the quickstart leaves out: each precision, the other ways to split, and a resume.
version: 1
subject: builtin
params: {device: cuda, global_batch: 16, world_size: 2, zero: 3, steps: 5}
grid:
  backend: [mpi, nccl]
  precision: [fp64, bf16, fp16]
include:
  - {backend: nccl, precision: fp32, tf32: true}
  - {backend: nccl, precision: fp64, resume_at: 2}
  - {backend: nccl, precision: fp64, world_size: 4, zero: 0, accumulation: 2, tensor_parallel: 2, pipeline_parallel: 2}
timeout: 90
