version: 1
name: accelerate
subject:
  command: python accelerate_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --divide-loss {divide_loss}
  env: {ACCELERATE_MIXED_PRECISION: "{mixed_precision}"}
params: {global_batch: 12, steps: 5, divide_loss: "off"}
grid:
  world_size: [1, 2]
  accumulation: [1, 3]
  mixed_precision: ["no", bf16]
include:
  - {world_size: 2, accumulation: 3, mixed_precision: "no", divide_loss: "on"}
expect:
  - when: {divide_loss: "on"}
    verdict: mismatch
    metric: gradients
    ratio: 0.333
    why: Accelerate already divides the loss by the accumulation steps
