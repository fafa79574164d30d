#include "train.hpp"

namespace gradgate::builtin {
namespace {

Snapshot first_snapshot(const Training& training) {
  Snapshot start{.weights = initial_weights(training.specs, training.options)};
  for (const auto& [name, weight] : start.weights) training.transport.recorder.nudge(weight);
  start.progress.loss_scale.value = training.options.loss_scale;
  return start;
}

/// A stretch of steps under one layout.
struct Leg {
  Layout layout;
  int64_t first_step;
  int64_t last_step;
  std::function<Snapshot()> start;
  std::optional<std::filesystem::path> save_to;
};

/// False if the gate wants no more steps.
bool run_leg(const Training& training, const Leg& leg, std::map<std::string, int64_t>& peak_bytes) {
  Recorder& recorder = training.transport.recorder;
  const Communicator world = training.transport.first_ranks("world", training.transport.world.size());
  std::optional<Trainer> trainer;
  if (world.rank() < leg.layout.world_size) trainer.emplace(training, leg.layout, leg.start());

  bool go_on = true;
  for (int64_t step = leg.first_step; go_on && step <= leg.last_step; ++step) {
    Trainer::Outcome outcome = trainer ? trainer->step() : Trainer::Outcome{};
    if (leg.layout.world_size < world.size()) {
      // A rank that this layout has no work for keeps in step, and records the others' outcome.
      const bool skipped = world.sum(outcome.skipped ? 1 : 0) > 0;
      if (!trainer) outcome.go_on = recorder.step(skipped);
    }
    go_on = outcome.go_on;
  }

  if (trainer) {
    for (const auto& [kind, bytes] : trainer->peak_bytes()) peak_bytes[kind] = std::max(peak_bytes[kind], bytes);
    recorder.counts("bytes", peak_bytes);
    if (leg.save_to) trainer->save(*leg.save_to);
  }
  if (leg.save_to) world.barrier();
  return go_on;
}

}  // namespace

void train_in_parallel(const Training& training, const std::filesystem::path& out) {
  const Options& options = training.options;
  const auto fresh = [&] { return first_snapshot(training); };
  std::map<std::string, int64_t> peak_bytes;
  if (options.resume_at == 0) {
    run_leg(training, {options.layout, 1, options.steps, fresh}, peak_bytes);
    return;
  }

  // Nothing but the files outlives the first layout.
  const std::filesystem::path folder = out / "checkpoint";
  const auto saved = [&] {
    return load_checkpoint(folder, options.first_layout().world_size, training.specs, options);
  };
  if (!run_leg(training, {options.first_layout(), 1, options.resume_at, fresh, folder}, peak_bytes)) return;
  run_leg(training, {options.resumed_layout(), options.resume_at + 1, options.steps, saved}, peak_bytes);
}

}  // namespace gradgate::builtin
