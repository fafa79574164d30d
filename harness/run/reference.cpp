#include "run/reference.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text.hpp"
#include "judge/evidence/evidence.hpp"
#include "run/corpus.hpp"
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

std::string label_of(const Steering& steering) {
  const char* rows = steering.chosen.in_every_step() ? "/same-rows" : "/chosen-rows";
  const char* following = steering.visit ? "/visited" : steering.follow != Follow::nothing ? "/followed" : "";
  return fmt::format("{}{}{}{}{}{}{}{}",
                     steering.loss_scale > 0 ? fmt::format("/loss-scale-{}", steering.loss_scale) : "",
                     steering.pins.empty() ? "" : "/pinned", steering.lock_step ? "/lock-step" : "",
                     steering.full_precision ? "/full-precision" : "", steering.chosen.places.empty() ? "" : rows,
                     steering.study ? "/studied" : following, steering.live_norms.empty() ? "" : "/live-norms",
                     steering.reseed ? "/reseeded" : "");
}

std::string reference_key(const Scenario& scenario, const Cell& cell) {
  Json key{scenario.name, cell.reference_logs.empty() ? cell.reference.key : ""};
  for (const auto& log : cell.reference_logs) key.push_back({log.path, log.pattern, log.metrics});
  return dump_json(key);
}

Reference::Reference(Trainings& trainings, const Scenario& scenario, const Cell& first_cell)
    : make_run_([&trainings, &scenario, spec = first_cell.reference](const auto& label, const auto& steering) {
        Steering own = steering;
        own.is_reference = true;
        Run run = trainings.run(scenario, spec, label, own);
        keep_run(scenario, label, steering, run);
        return run;
      }),
      new_private_folder_([&trainings](const std::string& label) { return trainings.private_folder(label); }),
      precision_(scenario.precision),
      logs_(first_cell.reference_logs),
      is_absent_(first_cell.question == Question::alone),
      label_(fmt::format("{}/reference-{:06x}", scenario.name, stable_hash(first_cell.reference.key) >> 40U)) {}

Reference::~Reference() {
  // A recording holds the user's weights and rows.
  for (const auto& [steering, each] : variants_) {
    std::error_code ignored;
    if (!each.steering.replay.empty()) fs::remove_all(each.steering.replay, ignored);
  }
}

Run Reference::run(const std::string& label, const Steering& steering) {
  for (int retry = 0;; ++retry) {
    Run result = make_run_(label, steering);
    if (retry == 2 || !was_disturbed(result.outcome)) return result;
    if (steering.record.empty()) continue;
    for (const auto& entry : fs::directory_iterator(steering.record)) fs::remove_all(entry);
  }
}

Reference::Variant& Reference::variant(Steering steering) {
  steering.nudge = {};
  steering.groups.clear();
  Steering whole = steering;
  whole.chosen = {};
  whole.last_step = 0;
  whole.study = false;
  whole.follow = Follow::nothing;
  whole.visit.reset();
  whole.reseed = false;
  if (steering.chosen.in_every_step() && !steering.lock_step) whole.live_norms.clear();
  Variant* const recorder = steering.needs_recording() && whole != steering ? &variant(whole) : nullptr;
  const std::scoped_lock lock(mutex_);
  const auto [entry, fresh] = variants_.try_emplace(steering);
  Variant& found = entry->second;
  if (!fresh) return found;
  found.steering = steering;
  found.label = label_ + label_of(steering);
  found.recorder = recorder;
  if (recorder != nullptr)
    found.steering.replay = recorder->steering.replay;
  else if (steering.needs_recording() && new_private_folder_)
    found.steering.replay = new_private_folder_(found.label + "/recording");
  return found;
}

void Reference::run_first(Variant& variant) {
  std::call_once(variant.run_once, [&] {
    try {
      for (const auto& log : logs_) variant.runs.push_back(stored_run(log));
    } catch (const InputError& error) {
      variant.runs = {Run{.unreadable = error.what()}};
    }
    Steering recording = variant.steering;
    if (variant.recorder != nullptr)
      run_first(*variant.recorder);
    else
      std::swap(recording.record, recording.replay);
    if (!stored()) variant.runs.push_back(run(variant.label, recording));
    const Run& first = variant.runs.front();
    // A run that is cut short may not have written its log.
    const bool unreadable = !first.unreadable.empty() && variant.steering.last_step == 0;
    variant.useless = first.outcome.kind != Outcome::Kind::finished || unreadable || left_without_training(first);
  });
}

std::optional<Calibration> Reference::calibrate_in(const Variant& variant, Precision precision,
                                                   const std::string& label) {
  Steering nudged = variant.steering;
  nudged.nudge = {round_off(precision), 0};
  nudged.shake = nudged.nudge.size;
  return gradgate::calibrate(variant.runs.front(), run(variant.label + label, nudged));
}

const Calibration* Reference::calibrate(const Evidence& evidence) {
  Steering steering = evidence.look.steering;
  if (is_absent_ || stored() || steering.last_step > 0) return nullptr;
  steering.lock_step = false;  // The numbers that a script logs keep the thresholds of the free run.
  Variant& free = variant(steering);
  run_first(free);
  const Trace& trace = free.runs.front().trace;
  if (free.useless || !trace.has_gradients()) return nullptr;
  const auto own = trace.precision();
  std::call_once(free.own.once, [&] {
    free.own.calibration = calibrate_in(free, own.value_or(precision_.value_or(Precision::fp32)), "/nudged");
  });
  if (!free.own.calibration) return nullptr;

  // A candidate in a coarser type is allowed what that type's round-off does to the reference. Its own scatter is no
  // guide, since a sum that is wrongly kept in 16 bits would widen it.
  const auto other = evidence.candidate->trace.precision();
  if (!own || !other || other <= own) return &*free.own.calibration;
  Calibrated& coarser = free.coarser.at(static_cast<std::size_t>(*other));
  std::call_once(coarser.once, [&] {
    coarser.calibration = calibrate_in(free, *other, fmt::format("/nudged-as-{}", name_of(*other)));
    if (coarser.calibration) coarser.calibration->unrepeatable = free.own.calibration->unrepeatable;
  });
  return coarser.calibration ? &*coarser.calibration : &*free.own.calibration;
}

LockStepEvidence Reference::twins_for(Variant& variant, const Run& candidate) {
  const Run& first = variant.runs.front();
  if (variant.useless || candidate.outcome.kind != Outcome::Kind::finished) return {};
  const auto scatter_of = [&](Twin& twin, const char* label, double nudge) {
    std::call_once(twin.once, [&] {
      Steering steering = variant.steering;
      steering.nudge.size = nudge;
      steering.shake = round_off(first.trace.precision().value_or(Precision::fp32));
      twin.scatter = measure_scatter(first, run(variant.label + label, steering));
    });
    return twin.scatter ? &*twin.scatter : nullptr;
  };
  const auto alike = std::ranges::count_if(
      first.trace.steps, [&](const auto& step) { return has_same_outputs(first.trace, candidate.trace, step.first); });
  LockStepEvidence twins;
  if (alike > 0) twins.same_forward = scatter_of(variant.same_forward, "/shaken", 0);
  if (twins.same_forward == nullptr || alike < steps_in_lock_step(first.trace, candidate.trace))
    twins.other_forward = scatter_of(variant.other_forward, "/nudged", lock_step_nudge(first.trace));
  return twins;
}

Steering Reference::start(const Steering& steering) {
  if (is_absent_) return steering;
  Variant& chosen = variant(steering);
  if (!chosen.started.exchange(true) || steering.needs_recording()) run_first(chosen);
  Steering replaying = steering;
  replaying.replay = chosen.steering.replay;
  replaying.chosen.alone = false;
  return replaying;
}

bool Reference::known_useless(const Steering& steering) { return variant(steering).useless; }

Evidence Reference::evidence_for(const Run& candidate, const Steering& steering) {
  if (is_absent_) return {.candidate = &candidate};
  Variant& chosen = variant(steering);
  run_first(chosen);
  Evidence evidence{.candidate = &candidate};
  if (steering.lock_step && steering.last_step == 0) evidence.lock_step = twins_for(chosen, candidate);
  if (steering.nudge.size == 0) {
    for (const Run& each : chosen.runs) evidence.references.push_back(&each);
    return evidence;
  }
  std::call_once(chosen.perturbed_once, [&] {
    Steering perturbed = chosen.steering;
    perturbed.nudge = steering.nudge;
    chosen.perturbed = run(chosen.label + "/perturbed", perturbed);
  });
  evidence.references = {&chosen.perturbed};
  return evidence;
}

const Run& Reference::repeated(const Steering& steering) {
  Variant& chosen = variant(steering);
  std::call_once(chosen.repeated_once, [&] { chosen.repeated = run(chosen.label + "/repeated", chosen.steering); });
  return chosen.repeated;
}

}  // namespace gradgate
