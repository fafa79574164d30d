version: 1
name: deepspeed_accelerate
subject:
  launcher: none
  # This is `accelerate launch`, but sure to run in the interpreter that has DeepSpeed.
  command: python -m accelerate.commands.launch --config_file {out}/accelerate.yaml accelerate_train.py
           --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps} --divide-loss {divide_loss}
  env: {DS_ACCELERATOR: cpu, ACCELERATE_USE_CPU: "false"}  # Told to use the CPU, Accelerate leaves DeepSpeed out.
  files:
    accelerate.yaml: |
      compute_environment: LOCAL_MACHINE
      distributed_type: DEEPSPEED
      deepspeed_config: {deepspeed_config_file: '{out}/deepspeed.json', zero3_init_flag: false}
      num_machines: 1
      num_processes: {world_size}
      main_process_ip: 127.0.0.1
      main_process_port: {port}
    deepspeed.json: |
      {"train_micro_batch_size_per_gpu": {micro_batch}, "gradient_accumulation_steps": {accumulation},
       "gradient_clipping": 0.5, "zero_optimization": {"stage": {zero}, "reduce_bucket_size": 4096,
                                                       "allgather_bucket_size": 4096}}
params: {global_batch: 12, steps: 5, world_size: 2, accumulation: 3, divide_loss: "off"}
reference:
  params: {divide_loss: "off"}
grid:
  zero: [2, 3]
include:
  - {zero: 2, divide_loss: "on"}
expect:
  - when: {divide_loss: "on"}
    verdict: mismatch
    metric: gradients
    ratio: 0.333
    why: DeepSpeed already divides the loss by the accumulation steps
