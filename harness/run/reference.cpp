#include "run/reference.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text.hpp"
#include "run/run_records.hpp"

namespace gradgate {
namespace {

/// Whether something other than the training may have ended it: a kill, a stop, or trouble of the gate's.
bool was_disturbed(const Outcome& outcome) {
  return outcome.kind == Outcome::Kind::broken || outcome.kind == Outcome::Kind::stall ||
         std::ranges::any_of(outcome.processes, [](const ProcessEnd& process) {
           return process.failed && process.ending.kind != Ending::Kind::exit;
         });
}

}  // namespace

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

Run Reference::run(const std::string& suffix, Nudge nudge) {
  Run result = trainings_.run(scenario_, spec_, label_ + suffix, {.nudge = nudge});
  for (int retry = 0; retry < 2 && was_disturbed(result.outcome); ++retry) {
    result = trainings_.run(scenario_, spec_, label_ + suffix, {.nudge = nudge});
  }
  return result;
}

void Reference::prepare() {
  std::call_once(prepared_once_, [&] {
    try {
      for (const auto& log : logs_) runs_.push_back(stored_run(log));
    } catch (const InputError& error) {
      runs_ = {Run{.unreadable = error.what()}};
    }
    if (!stored()) runs_.push_back(run(""));
    const Run& first = runs_.front();
    useless_ = first.outcome.kind != Outcome::Kind::finished || !first.unreadable.empty();
    if (stored() || useless_ || !first.trace.has_gradients()) return;
    const Precision precision = first.trace.precision().value_or(scenario_.precision.value_or(Precision::fp32));
    calibration_ = calibrate(first, run("/nudged", {round_off(precision), 0}));
  });
}

void Reference::start() {
  if (!started_.exchange(true)) prepare();
}

Evidence Reference::evidence_for(const Run& candidate) {
  prepare();
  Evidence evidence{.candidate = &candidate, .calibration = calibration_ ? &*calibration_ : nullptr};
  for (const Run& each : runs_) evidence.references.push_back(&each);
  return evidence;
}

const Run& Reference::repeated() {
  std::call_once(repeated_once_, [&] { repeated_ = run("/repeated"); });
  return repeated_;
}

const Run& Reference::perturbed() {
  std::call_once(perturbed_once_, [&] { perturbed_ = run("/perturbed", confirming_nudge); });
  return perturbed_;
}

}  // namespace gradgate
