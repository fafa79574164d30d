version: 1
subject:
  command: python trainer.py --out {out} --micro-batch {micro_batch} --accumulation {accumulation} --precision {format}
  env: {HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1"}
  device: cuda
params: {global_batch: 16, world_size: 2, accumulation: 2}
grid: {format: [fp32, tf32, bf16, fp16]}
timeout: 90
