version: 1
name: user-program
subject:
  command: build/train {accumulation} {division}
  steps: 5
params: {division: right}
grid:
  accumulation: [1, 2, 4]
include:
  - {accumulation: 4, division: wrong}
expect:
  - when: {division: wrong}
    verdict: mismatch
    metric: gradients
    ratio: 4
    why: the loss is not divided by the accumulation steps
require: [loss, gradients, parameters, samples]
