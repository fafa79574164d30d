version: 1
subject:
  command: python accelerate_resume.py {out} {micro_batch} {loader}
params: {global_batch: 8, world_size: 2, resume_at: 7}
grid:
  loader: [stateful, skipping]
