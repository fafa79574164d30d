# Ray listens on every interface, so each cell runs in a network namespace of its own, which has nothing but loopback.
version: 1
name: ray
subject:
  launcher: none
  command: unshare --map-root-user --net sh loopback_only.sh python ray_train.py --micro-batch {micro_batch}
           --accumulation {accumulation} --steps {steps} --workers {world_size} --reduce {reduce}
  env:
    RAY_USAGE_STATS_ENABLED: "0"
    RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S: "400"  # Its workers start slowly on two cores.
    HOME: "{out}"  # Ray writes a token there.
params: {global_batch: 12, steps: 5, world_size: 2, accumulation: 2}
reference:
  params: {reduce: "on"}
grid:
  reduce: ["on", "off"]
expect:
  - {when: {reduce: "off"}, verdict: mismatch, metric: replicas, why: each worker keeps its own gradients}
