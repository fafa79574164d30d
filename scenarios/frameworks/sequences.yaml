version: 1
name: sequences
subject:
  command: python sequences_train.py --micro-batch {micro_batch} --steps {steps} --rows {rows} --bug {bug}
params: {global_batch: 6, steps: 3, world_size: 1, context_parallel: 1, rows: padded, bug: none}
include:
  - {world_size: 2, context_parallel: 2}
  - {world_size: 2, context_parallel: 2, bug: own_keys}
  - {rows: packed}
  - {rows: packed, bug: across_documents}
reference: {params: {rows: padded, bug: none}}
expect:
  - {when: {bug: own_keys}, verdict: mismatch, metric: gradients, step: 1, why: a rank attends only to its own part}
  - {when: {bug: across_documents}, verdict: mismatch, metric: gradients, step: 1, why: packed rows see each other}
