version: 1
name: trainer
subject:
  command: python hf_train.py --out {out} --micro-batch {micro_batch} --accumulation {accumulation}
           --loss {loss} --average-tokens {average} --steps {steps}
  when:
    - {if: {loss: custom}, args: [--model, plain]}
params: {global_batch: 16, steps: 10, average: "on"}
grid:
  world_size: [1, 2, 4]
  accumulation: [1, 4]
  loss: [model, custom]
include:
  - {world_size: 2, accumulation: 1, loss: model, average: "off"}
expect:
  - {when: {average: "off"}, verdict: mismatch, why: each rank divides by its own token count}
timeout: 120
