version: 1
name: axolotl
subject:
  setup: python make_inputs.py {shared}
  command: axolotl train {out}/config.yaml --launcher python
  device: cpu
  env: {AXOLOTL_DO_NOT_TRACK: "1", HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1",
        HF_DATASETS_CACHE: "{shared}/cache", TORCHDYNAMO_DISABLE: "1"}
  files:
    config.yaml: |
      base_model: {shared}/model
      datasets: [{path: '{shared}/{data}/train.jsonl', ds_type: json, type: alpaca}]
      dataset_prepared_path: {out}/prepared
      dataset_num_proc: 1
      output_dir: {out}/model
      adapter: {adapter}
      load_in_4bit: {four_bits}
      lora_r: 4
      lora_alpha: 8
      lora_dropout: 0.0
      lora_target_linear: true
      # These are Triton kernels, which need a GPU.
      lora_mlp_kernel: false
      lora_qkv_kernel: false
      lora_o_kernel: false
      lora_embedding_kernel: false
      sequence_len: 256
      micro_batch_size: {micro_batch}
      gradient_accumulation_steps: {accumulation}
      max_steps: {steps}
      learning_rate: 1e-3
      warmup_steps: 0
      lr_scheduler: constant
      optimizer: adamw_torch
      bf16: false
      fp16: false
      seed: 1
      logging_steps: 1
      save_strategy: "no"
params: {global_batch: 8, steps: 2, data: even_instructions}
grid:
  adapter: [lora, qlora]
  four_bits: ["false", "true"]
  world_size: [1, 2]
  accumulation: [1, 4]
exclude:
  - {adapter: lora, four_bits: "true"}
  - {adapter: qlora, four_bits: "false"}
include:
  - {adapter: lora, four_bits: "false", world_size: 2, accumulation: 1, data: instructions}
  - {adapter: qlora, four_bits: "true", world_size: 2, accumulation: 1, data: instructions}
expect:
  - {when: {data: instructions}, verdict: mismatch, step: 1, why: axolotl 0.21 has each rank divide by its own tokens}
timeout: 900
stall_timeout: 300
