#include "judge/verdict/doubts.hpp"

#include <algorithm>

#include "judge/evidence/tensor_math.hpp"

namespace gradgate {
namespace {

/// The first step that may have had other rows, in a way that is no fault: a shuffle or a seed that follows the layout.
std::optional<std::int64_t> other_rows_from(const Evidence& evidence, const Criteria& criteria,
                                            const Observations& seen) {
  const auto samples = seen.metrics.find(metric::samples);
  if (samples == seen.metrics.end())
    return criteria.knows_batches && !evidence.pinned(Pin::samples) ? std::optional(0) : std::nullopt;
  const MetricReport& report = samples->second;
  if (!failed(report) || seen.proof_of(metric::samples, *report.first_bad_step) != nullptr) return std::nullopt;
  const auto bad = std::ranges::find(report.steps, *report.first_bad_step);
  return bad == report.steps.begin() ? 0 : *std::prev(bad) + 1;
}

/// Why the pins of this look did not make the runs alike.
std::optional<Obstacle> pin_trouble(const Evidence& evidence, bool other_rows) {
  for (const auto& [run, side] : evidence.sides()) {
    if (const auto& found = run->trace.fact(&Facts::pin_trouble))
      return Obstacle{Pattern::unpinnable, {Topic::pin_trouble, found->what, found->place}, found->place};
  }
  for (const Pin pin : evidence.look.steering.pins) {
    const std::string name(name_of(pin));
    const bool differs = pin == Pin::weights ? evidence.starts_apart() : pin == Pin::samples && other_rows;
    if (differs || !evidence.candidate->trace.fact(&Facts::pinned).contains(name))
      return Obstacle{Pattern::unpinnable, {Topic::pin_missed, pin}, name};
  }
  return std::nullopt;
}

/// A training that loads or draws its samples, in a form that the probe cannot find, may have had other ones. Those
/// do not make every gradient a multiple of the reference's.
bool may_hide_other_rows(const Evidence& evidence, const Criteria& criteria, const Observations& seen) {
  const Trace& candidate = evidence.candidate->trace;
  if (!seen.has_failed(metric::gradients) || seen.metrics.contains(metric::samples) || criteria.is_off(metric::samples))
    return false;
  const auto step = seen.metrics.at(metric::gradients).first_bad_step.value_or(0);
  return (candidate.fact(&Facts::census) || !candidate.fact(&Facts::random).empty()) &&
         seen.sharpness.tolerance.contains(step) &&
         !common_factor(step_of(candidate, step).gradients, step_of(evidence.reference().trace, step).gradients,
                        seen.sharpness.tolerance.at(step));
}

/// A tensor that may have been paired wrongly, if that could be why the runs differ. Among equal constants, a wrong
/// pair spoils only their own comparison.
std::optional<std::string> doubtful_pair(const Trace& candidate, const Observations& seen) {
  if (const auto guessed = candidate.listed(&Facts::guessed_places); !guessed.empty()) return *guessed.begin();
  const auto constants = candidate.listed(&Facts::guessed_constants);
  const auto wrong = seen.bad_tensors.find(metric::gradients);
  if (wrong == seen.bad_tensors.end() || wrong->second.empty()) return std::nullopt;
  const bool only_those =
      std::ranges::all_of(wrong->second, [&](const auto& name) { return constants.contains(name); });
  return only_those ? std::optional(wrong->second.front()) : std::nullopt;
}

}  // namespace

std::optional<Obstacle> layout_dependent_noise(const Evidence& evidence) {
  if (const auto& found = evidence.candidate->trace.fact(&Facts::unpinnable); !found.empty())
    return Obstacle{
        Pattern::unpinnable, {Topic::unpinnable_layer, found.front().what, found.front().place}, found.front().place};
  if (evidence.pinned(Pin::noise)) return std::nullopt;
  // `Topic::noise_follows_layout` words them in this order.
  constexpr std::array kinds{&Facts::dropout, &Facts::batch_norm, &Facts::random};
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const Pattern pattern = kinds[i] == &Facts::batch_norm ? Pattern::batch_norm : Pattern::dropout;
    if (const auto source = evidence.first_source(kinds[i]))
      return Obstacle{pattern, {Topic::noise_follows_layout, i, *source}, *source};
  }
  return std::nullopt;
}

std::vector<Doubt> doubts_in(const Evidence& evidence, const Criteria& criteria, const Observations& seen) {
  std::vector<Doubt> doubts;
  if (evidence.references.empty()) return doubts;
  const auto first = most_basic_difference(seen);
  if (!criteria.split && first)
    doubts.push_back(
        {Harmless::chance, Obstacle{Pattern::unrepeatable, {Topic::does_not_repeat, first->metric, first->step}}});
  if (const auto guessed = doubtful_pair(evidence.candidate->trace, seen))
    doubts.push_back(
        {Harmless::weights, Obstacle{Pattern::different_tensors, {Topic::guessed_split, *guessed}, *guessed}});
  const auto other_rows = other_rows_from(evidence, criteria, seen);
  if (const auto trouble = pin_trouble(evidence, other_rows && first && *other_rows <= first->step)) {
    for (const Pin pin : evidence.look.steering.pins) doubts.push_back({cause_of(pin), trouble});
  }
  if (auto noise = layout_dependent_noise(evidence)) doubts.push_back({Harmless::noise, std::move(noise)});

  if (evidence.starts_apart() || (evidence.holds_other_tensors() && !criteria.is_off(metric::gradients)))
    doubts.push_back({Harmless::weights});
  if (may_hide_other_rows(evidence, criteria, seen) && !evidence.pinned(Pin::samples))
    doubts.push_back({Harmless::rows, Obstacle{Pattern::unpinnable, {Topic::could_not_pin, Pin::samples}}});
  if (other_rows && !criteria.insists_on(metric::samples))
    doubts.push_back({.cause = Harmless::rows, .from_step = *other_rows});
  // A random draw may make the labels, which no fingerprint covers.
  if (evidence.first_source(&Facts::random) && !evidence.pinned(Pin::samples)) doubts.push_back({Harmless::noise});
  if (evidence.calibration != nullptr) doubts.push_back({Harmless::round_off});
  return doubts;
}

}  // namespace gradgate
