version: 1
name: trl
subject:
  setup: python make_inputs.py {shared}
  launcher: none
  command: trl {trainer} --nproc_per_node {world_size} --master_port {port} --model_name_or_path {shared}/model
           --output_dir {out} --per_device_train_batch_size {micro_batch} --gradient_accumulation_steps {accumulation}
           --max_steps {steps} --learning_rate 1e-3 --use_cpu --bf16 false --logging_steps 1 --save_strategy no
           --report_to none
  when:
    - {if: {trainer: sft}, args: [--dataset_name, "{shared}/completions"]}
    - {if: {trainer: dpo}, args: [--dataset_name, "{shared}/preferences"]}
    - if: {trainer: grpo}
      args: [--dataset_name, "{shared}/prompts", --reward_funcs, trl_rewards.letters, --num_generations, "4",
             --max_completion_length, "12", --generation_kwargs, '{"eos_token_id": [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}']
    - {if: {option: own_tokens}, args: [--average_tokens_across_devices, "false"]}
    - {if: {option: with_sft}, args: [--loss_type, sigmoid, sft]}
    - {if: {option: bnpo}, args: [--loss_type, bnpo]}
  env: {HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1", HF_DATASETS_CACHE: "{shared}/cache"}
params: {global_batch: 8, steps: 2, world_size: 2, accumulation: 2, option: none}
grid:
  trainer: [sft, dpo, grpo]
include:
  - {trainer: sft, option: own_tokens}
  - {trainer: dpo, option: with_sft}
  - {trainer: grpo, option: bnpo}
expect:
  - {when: {option: own_tokens}, verdict: mismatch, step: 1, why: each rank divides by its own token count}
  - {when: {option: with_sft}, verdict: mismatch, step: 1, why: TRL 1.20 takes a mean of each micro-batch's token mean}
  - {when: {option: bnpo}, verdict: mismatch, why: this loss divides by each micro-batch's tokens}
timeout: 900
stall_timeout: 300
