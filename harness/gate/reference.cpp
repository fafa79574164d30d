#include "gate/reference.hpp"

#include "common/error.hpp"
#include "common/text.hpp"
#include "gate/collect.hpp"

namespace gradgate {

std::string reference_key(const Scenario& scenario, const Cell& cell) {
  Json key{scenario.name, cell.reference_logs.empty() ? cell.reference.key : ""};
  for (const auto& log : cell.reference_logs) key.push_back({log.path, log.pattern, log.metrics});
  return dump_json(key);
}

Reference::Reference(Trainings& trainings, const Scenario& scenario, const Cell& first_cell)
    : trainings_(trainings),
      scenario_(scenario),
      spec_(first_cell.reference),
      logs_(first_cell.reference_logs),
      label_(fmt::format("{}/reference-{:06x}", scenario.name, stable_hash(spec_.key) >> 40U)) {}

void Reference::prepare() {
  std::call_once(prepared_once_, [&] {
    try {
      for (const auto& log : logs_) runs_.push_back(stored_run(log));
    } catch (const InputError& error) {
      runs_ = {Run{.unreadable = error.what()}};
    }
    if (!stored()) runs_.push_back(trainings_.run(scenario_, spec_, label_));
    const Run& run = runs_.front();
    useless_ = run.outcome.kind != Outcome::Kind::finished || !run.unreadable.empty();
    if (stored() || useless_ || !run.trace.has_gradients()) return;
    const Precision precision = run.trace.precision().value_or(scenario_.precision.value_or(Precision::fp32));
    calibration_ = calibrate(run, trainings_.run(scenario_, spec_, label_ + "/nudged", {round_off(precision), 0}));
  });
}

void Reference::start() {
  if (!started_.exchange(true)) prepare();
}

Evidence Reference::evidence_for(const Run& candidate) {
  prepare();
  Evidence evidence{.candidate = &candidate, .calibration = calibration_ ? &*calibration_ : nullptr};
  for (const Run& run : runs_) evidence.references.push_back(&run);
  return evidence;
}

const Run& Reference::repeated() {
  std::call_once(repeated_once_, [&] { repeated_ = trainings_.run(scenario_, spec_, label_ + "/repeated"); });
  return repeated_;
}

const Run& Reference::perturbed() {
  std::call_once(perturbed_once_,
                 [&] { perturbed_ = trainings_.run(scenario_, spec_, label_ + "/perturbed", confirming_nudge); });
  return perturbed_;
}

}  // namespace gradgate
