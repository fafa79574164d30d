version: 1
name: tensor_parallel
subject:
  command: python tensor_parallel_train.py --micro-batch {micro_batch} --accumulation {accumulation} --steps {steps}
           --tensor-parallel {tensor_parallel} --reduce-output {reduce_output}
params: {global_batch: 12, steps: 5, tensor_parallel: 2, reduce_output: "on"}
grid:
  world_size: [2, 4]
  accumulation: [1, 2]
include:
  - {world_size: 2, accumulation: 1, reduce_output: "off"}
expect:
  - {when: {reduce_output: "off"}, verdict: mismatch, step: 1, why: each rank goes on with its own partial sum}
