#include <fmt/format.h>

#include <algorithm>

#include "common/text.hpp"
#include "judge/confirmation.hpp"
#include "judge/defaults.hpp"
#include "judge/divergence.hpp"
#include "judge/step_noise.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// Of all gradients as one vector. It leaves room to see a factor of 1.001.
constexpr double widest_sharp_threshold = 5e-4;

bool is_sharpened(const std::string& name) {
  return name == metric::gradients || name == metric::parameters || name == metric::grad_norm;
}

bool can_keep_step(const Run& run) {
  return run.trace.fact("versions").contains("python") || run.trace.fact("can_lock_step") == true;
}

/// Whether a gradient that is 0.1% too large, or a tensor that is off by 1%, might have passed.
bool is_wide(const Judgement& judgement) {
  return judgement.widest_gradient_threshold > 0.01 ||
         std::ranges::any_of(judgement.gradient_tolerance,
                             [](const auto& step) { return step.second > widest_sharp_threshold; });
}

bool is_blind(const Judgement& judgement) {
  return judgement.verdict == Verdict::inconclusive && !judgement.first_divergence &&
         std::ranges::all_of(judgement.obstacles, [](const Obstacle& each) { return each.pattern == Pattern::noise; });
}

/// A mismatch that round-off may have caused, or that wide thresholds may have shown late.
bool is_in_doubt(Inquiry& inquiry, const Sighting& seen) {
  const Judgement& judgement = seen.judgement;
  if (judgement.verdict != Verdict::mismatch || !judgement.proofs.empty()) return false;
  const Divergence& first = judgement.first_divergence.value();
  if (!is_sharpened(first.metric) && first.metric != metric::loss) return false;
  const bool after_wide = std::ranges::any_of(judgement.gradient_tolerance, [&](const auto& step) {
    return step.first < first.step && step.second > widest_sharp_threshold;
  });
  return after_wide || may_be_a_flip(inquiry, seen);
}

bool is_due(Inquiry& inquiry, const Sighting& seen) {
  const Criteria& criteria = inquiry.criteria();
  const Judgement& judgement = seen.judgement;
  if (criteria.lock_step == LockStepChoice::off || criteria.is_off(metric::gradients)) return false;
  if (!criteria.split) return is_blind(judgement);  // A repeat of the reference need only be judged at all.
  if (is_blind(judgement) || is_in_doubt(inquiry, seen)) return true;
  if (judgement.verdict != Verdict::pass) return false;
  const bool calibrated = criteria.threshold(metric::gradients).kind == Threshold::Kind::automatic;
  return criteria.lock_step == LockStepChoice::on || (calibrated && is_wide(judgement));
}

Look look_of(Look::Kind kind, const Sighting& seen) {
  Look look{kind, seen.evidence.look.steering};
  look.steering.nudge = {};
  look.steering.lock_step = kind == Look::Kind::lock_step;
  look.steering.full_precision = kind == Look::Kind::full_precision;
  return look;
}

/// Lock-step is no sharper for the other metrics, so where only they differ the free run's word stands.
void keep_other_metrics(const Judgement& free, Judgement& locked) {
  const bool tensors_agree = std::ranges::none_of(
      locked.metrics, [](const auto& entry) { return is_sharpened(entry.first) && failed(entry.second); });
  if (!tensors_agree || !locked.first_divergence || locked.verdict == Verdict::nonfinite) return;
  locked.proofs = free.proofs;  // What a run saves in lock-step is the reference's, and no fault of its own.
  for (auto& [name, report] : locked.metrics) {
    const auto earlier = free.metrics.find(name);
    if (failed(report) && earlier != free.metrics.end() && !failed(earlier->second)) report = earlier->second;
  }
  locked.first_divergence = find_first_divergence(locked);
  if (locked.first_divergence) return;
  if (locked.verdict == Verdict::inconclusive) locked.obstacles.clear();  // They were doubts about that difference.
  locked.verdict = locked.obstacles.empty() ? Verdict::pass : Verdict::inconclusive;
}

/// Empty if the look can be judged.
std::string why_useless(const Sighting& locked) {
  const Evidence& evidence = locked.evidence;
  if (evidence.reference().outcome.kind != Outcome::Kind::finished) return "the reference failed in it";
  if (evidence.candidate->outcome.kind != Outcome::Kind::finished) return "the candidate failed in it";
  const auto steps = steps_in_lock_step(evidence.reference().trace, evidence.candidate->trace);
  if (steps == 0) return "the runs did not keep step";
  for (std::int64_t step = 1; step <= steps; ++step) {
    if (noise_at(evidence, step) == nullptr) return "its calibration failed";
  }
  const Judgement& judgement = locked.judgement;
  const bool unjudged =
      judgement.verdict == Verdict::inconclusive && !judgement.first_divergence && !is_blind(judgement);
  return unjudged ? judgement.obstacles.front().reason : "";
}

/// The second tool, which keeps no weights.
Sighting in_full_precision(Inquiry& inquiry, Sighting seen) {
  const Trace& reference = seen.evidence.reference().trace;
  const bool casts = is_low(seen.judgement.precision) && reference.fact("versions").contains("python") &&
                     std::ranges::none_of(step_of(reference, 0).parameters,
                                          [](const auto& entry) { return is_low(entry.second.dtype); });
  if (!casts || seen.judgement.verdict == Verdict::mismatch) return seen;
  Sighting full = confirm(inquiry, inquiry.take(look_of(Look::Kind::full_precision, seen)));
  const Verdict verdict = full.judgement.verdict;
  const bool took_effect = !is_low(std::max(full.evidence.reference().trace.precision().value_or(Precision::bf16),
                                            full.evidence.candidate->trace.precision().value_or(Precision::bf16)));
  if (!took_effect || (verdict != Verdict::pass && verdict != Verdict::mismatch)) return seen;
  full.judgement.warnings = std::move(seen.judgement.warnings);
  full.judgement.warnings.emplace_back(
      "so the gate also ran both sides without autocast and TF32. The metrics are from that look, which tests other "
      "code than you run");
  if (seen.judgement.coverage.gradient_error && verdict == Verdict::pass) {
    full.judgement.coverage.left_out.push_back(fmt::format("an error under {:.2g}% that only {} has",
                                                           100 * *seen.judgement.coverage.gradient_error,
                                                           name_of(seen.judgement.precision)));
  }
  return full;
}

Sighting short_of_weights(Inquiry& inquiry, Sighting seen, const Evidence& locked) {
  const Trace& reference = locked.reference().trace;
  const auto steps = steps_in_lock_step(reference, locked.candidate->trace);
  const bool too_large = steps == steps_in_lock_step(reference, reference);
  seen.judgement.warnings.push_back(fmt::format(
      "lock-step covers {} of {}, because {}", steps, counted(reference.last_step(), "step"),
      too_large
          ? "the reference's weights are too large to keep for more. Raise `subject.record_limit`, or gate fewer steps"
          : "the gate could not set the candidate's weights"));
  return in_full_precision(inquiry, std::move(seen));
}

}  // namespace

/// Round-off builds up from step to step, and thresholds grow with it. In lock-step it cannot.
Sighting sharpen(Inquiry& inquiry, Sighting seen) {
  const Criteria& criteria = inquiry.criteria();
  if (!is_due(inquiry, seen)) return seen;
  const auto without = [&](const std::string& reason) {
    seen.judgement.warnings.push_back("there was no look in lock-step, so the thresholds are a free run's: " + reason);
    return std::move(seen);
  };
  if (seen.evidence.calibration == nullptr || !can_keep_step(seen.evidence.reference()) ||
      !can_keep_step(*seen.evidence.candidate))
    return criteria.lock_step == LockStepChoice::on ? without("it needs a probe or recorder that can set the weights")
                                                    : seen;

  Sighting locked = inquiry.take(look_of(Look::Kind::lock_step, seen));
  if (const auto reason = why_useless(locked); !reason.empty()) return without(reason);
  keep_other_metrics(seen.judgement, locked.judgement);
  Sighting pinned = pin_in_lock_step(inquiry, locked);
  if (why_useless(pinned).empty()) locked = std::move(pinned);
  keep_other_metrics(seen.judgement, locked.judgement);
  locked = confirm_in_lock_step(inquiry, std::move(locked));
  keep_other_metrics(seen.judgement, locked.judgement);

  const Judgement& free = seen.judgement;
  if (const auto& first = locked.judgement.first_divergence) {
    // Where both looks part at one step, the free run also shows what follows from it.
    const bool same = free.first_divergence &&
                      (free.first_divergence->step == first->step || locked.judgement.verdict == Verdict::inconclusive);
    return same ? std::move(seen) : std::move(locked);
  }
  const Trace& reference = locked.evidence.reference().trace;
  if (steps_in_lock_step(reference, locked.evidence.candidate->trace) < reference.last_step())
    return short_of_weights(inquiry, std::move(seen), locked.evidence);
  if (locked.judgement.verdict != Verdict::pass) return is_blind(free) ? std::move(locked) : std::move(seen);
  if (free.verdict == Verdict::mismatch) return clear_by_lock_step(inquiry, std::move(seen), std::move(locked));
  if (!locked.judgement.confirmation) locked.judgement.confirmation = free.confirmation;
  for (const auto& warning : free.warnings) {
    if (std::ranges::count(locked.judgement.warnings, warning) == 0) locked.judgement.warnings.push_back(warning);
  }
  return locked;
}

}  // namespace gradgate
