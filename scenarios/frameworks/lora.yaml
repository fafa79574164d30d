version: 1
name: lora
subject:
  command: python lora_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --zero {zero} --checkpointing {checkpointing} --input-gradients {input_gradients}
  env: {DS_ACCELERATOR: cpu}
params: {global_batch: 12, steps: 4, world_size: 2, accumulation: 2, zero: 3, input_gradients: "on"}
reference:
  params: {checkpointing: none, input_gradients: "on"}
grid:
  checkpointing: [none, reentrant, non-reentrant]
include:
  - {checkpointing: reentrant, input_gradients: "off"}
expect:
  - when: {input_gradients: "off"}
    verdict: mismatch
    metric: gradients
    step: 1
    why: a reentrant checkpoint whose input needs no gradient gives none to the adapters inside it
