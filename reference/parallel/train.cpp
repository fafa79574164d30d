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
  bool wanted = true;
  if (training.transport.world.rank() >= leg.layout.world_size) {
    // This layout has no work for this rank.
    for (int64_t step = leg.first_step; wanted && step <= leg.last_step; ++step) wanted = recorder.step();
    return wanted;
  }
  Trainer trainer(training, leg.layout, leg.start());
  while (wanted && trainer.steps_done() < leg.last_step) wanted = trainer.step();
  if (leg.save_to) trainer.save(*leg.save_to);
  for (const auto& [kind, bytes] : trainer.peak_bytes()) peak_bytes[kind] = std::max(peak_bytes[kind], bytes);
  recorder.counts("bytes", peak_bytes);
  return wanted;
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

  const Communicator world = training.transport.first_ranks("world", training.transport.world.size());
  const std::filesystem::path folder = out / "checkpoint";
  const auto saved = [&] {
    return load_checkpoint(folder, options.first_layout().world_size, training.specs, options);
  };
  if (!run_leg(training, {options.first_layout(), 1, options.resume_at, fresh, folder}, peak_bytes)) return;
  world.barrier();  // Nothing but the files outlives the first layout.
  run_leg(training, {options.resumed_layout(), options.resume_at + 1, options.steps, saved}, peak_bytes);
  world.barrier();  // A rank without work must not end early: it would seem to hang at its exit.
}

}  // namespace gradgate::builtin
