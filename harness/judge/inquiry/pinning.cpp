#include <algorithm>

#include "judge/checks/paired/rows.hpp"
#include "judge/evidence/allowance.hpp"
#include "judge/inquiry/stages.hpp"
#include "judge/roundoff/calibration.hpp"
#include "judge/verdict/doubts.hpp"

namespace gradgate {
namespace {

Pins pinnable_causes(const Judgement& judgement) {
  Pins pins{Pin::weights, Pin::samples, Pin::noise};
  std::erase_if(pins, [&](Pin pin) { return !judgement.harmless.contains(cause_of(pin)); });
  return pins;
}

/// Whether pins could change the verdict.
bool is_open(const JudgedLook& seen) {
  const Judgement& judgement = seen.judgement;
  if (!pinnable_causes(judgement).empty()) return true;
  if (std::ranges::count(judgement.obstacles, Pattern::different_tensors, &Obstacle::pattern) > 0) return true;
  constexpr std::array curable{Pattern::unrepeatable, Pattern::dropout, Pattern::batch_norm, Pattern::unpinnable,
                               Pattern::different_tensors};
  if (judgement.is_obstructed_by(Pattern::round_off)) return may_be_unseeded(seen.evidence, judgement.precision);
  if (judgement.obstacle) return std::ranges::count(curable, judgement.obstacle->pattern) > 0;
  // Unseeded noise widens the calibrated thresholds, until they may pass anything.
  return judgement.verdict() == Verdict::pass && may_be_unseeded(seen.evidence, judgement.precision) &&
         judgement.sharpness.gradient_error > default_threshold(metric::gradients, judgement.precision).value;
}

/// The pins of this look, and one for each harmless difference that it still shows.
Pins pins_needed(const JudgedLook& seen, const Criteria& criteria) {
  const Evidence& evidence = seen.evidence;
  Pins pins = evidence.look.steering.pins;
  if (!criteria.pin.automatic || !is_open(seen)) return pins;
  if (evidence.calibration != nullptr) {
    for (const auto& [pin, how] : evidence.calibration->unrepeatable) pins.insert(pin);
  }
  // With the reference's weights at hand, the probe can find what a rank holds of them.
  if (evidence.starts_apart() || (evidence.holds_other_tensors() && !criteria.is_off(metric::gradients)))
    pins.insert(Pin::weights);
  const bool other_rows = std::ranges::count(seen.judgement.doubts, Harmless::rows, &Doubt::cause) > 0 ||
                          (seen.judgement.refusal && criteria.knows_batches);
  if (other_rows || evidence.first_source(&Facts::random)) pins.insert(Pin::samples);
  if (evidence.has_unpinned_noise() || pins.contains(Pin::samples)) pins.insert(Pin::noise);
  const bool rows_are_the_users = criteria.is_off(metric::samples) || criteria.insists_on(metric::samples);
  if (rows_are_the_users && !evidence.pinned(Pin::samples)) pins.erase(Pin::samples);
  return pins;
}

/// Other weights or rows are a fault where nothing could pin them, and none where only a patch of the probe is amiss.
JudgedLook without_pins(JudgedLook seen) {
  if (seen.judgement.lacked.empty() || seen.judgement.obstacle) return seen;
  for (const Pin pin : pinnable_causes(seen.judgement))
    seen = with_doubt(std::move(seen), cause_of(pin), {Pattern::unpinnable, {Topic::could_not_pin, pin}});
  return seen;
}

/// A training that ran as written, and breaks under pins, has not shown a fault of its own.
void blame_pins(Judgement& pinned) {
  const bool reference = pinned.is_obstructed_by(Pattern::reference_failed);
  if (!reference && !pinned.crashed && !pinned.hung) return;
  pinned.refusal = {Pattern::unpinnable, {Topic::fails_under_pins, reference ? Side::reference : Side::candidate}};
  pinned.conclude();
}

/// Pins clear a difference only if what they removed was its cause. Other weights and rows are seen in a trace, but of
/// noise it tells only that there was some. Noise that follows the layout parts the runs every time.
JudgedLook unless_race(Inquiry& inquiry, JudgedLook before, JudgedLook pinned) {
  const Judgement& judgement = before.judgement;
  if (pinnable_causes(judgement) != Pins{Pin::noise} || judgement.harmless.contains(Harmless::chance)) return pinned;
  const Divergence at = *judgement.first_divergence;
  const Evidence& evidence = before.evidence;
  const bool evident =
      at.step <= 1 && (evidence.first_source(&Facts::dropout) || evidence.first_source(&Facts::batch_norm));
  if (evident || !pinned.judgement.agrees_through(at.metric, at.step)) return pinned;

  const JudgedLook again = inquiry.take(variant_of(before, Look::Kind::candidate_repeated));
  const auto state = [](const RankTrace& rank) { return rank.facts.random_state; };
  const bool seeded =
      std::ranges::equal(evidence.candidate->trace.ranks, again.evidence.candidate->trace.ranks, {}, state, state);
  if (!seeded || !again.judgement.agrees_through(at.metric, at.step)) return pinned;
  const double error = first_error(judgement).first;
  if (error > tuned::most_noise_moves) return as_race(std::move(before));
  // A GPU's atomic sums round otherwise from run to run.
  if (evidence.candidate->trace.fact(&Facts::device) != "cpu" && error <= tuned::most_a_flip_moves) return pinned;
  return with_doubt(std::move(before), Harmless::noise,
                    {Pattern::race, {Topic::race_or_rare_draw, at.metric, at.step, error}});
}

}  // namespace

bool gives_way_to_pinned_weights(JudgedLook& seen, const Criteria& criteria) {
  // For an option that must differ, the look as written may be the last.
  return criteria.can_rerun && criteria.question != Question::differs && seen.evidence.candidate->finished() &&
         !seen.evidence.pinned(Pin::weights) && pins_needed(seen, criteria).contains(Pin::weights) &&
         can(seen, Capability::pins);
}

JudgedLook pin_what_differs(Inquiry& inquiry, JudgedLook seen) {
  const Criteria& criteria = inquiry.criteria();
  const JudgedLook first = seen;
  // Each round adds a pin, or learns which ranks share their rows.
  for (std::size_t round = 0; round <= pin_names.size() && seen.evidence.candidate->finished(); ++round) {
    Look next = seen.evidence.look;
    Steering& steering = next.steering;
    steering.pins = pins_needed(seen, criteria);
    if (steering.pins.contains(Pin::samples)) steering.groups = row_groups(seen.evidence, criteria);
    if (steering.pins.contains(Pin::noise)) steering.live_norms = norms_over_whole_batch(seen.evidence);
    if (next == seen.evidence.look) break;
    if (!can(seen, Capability::pins)) return without_pins(std::move(seen));
    if (!steering.lock_step) next.kind = Look::Kind::pinned;
    seen = inquiry.take(next);
    blame_pins(seen.judgement);
  }
  return unless_race(inquiry, first, std::move(seen));
}

}  // namespace gradgate
