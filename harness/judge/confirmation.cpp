#include "judge/confirmation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "judge/defaults.hpp"
#include "judge/tensor_checks.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// Enough to move every activation off the edge that it stood on.
constexpr Nudge confirming_nudge{0x1p-8, 1};

/// There the two looks' errors are compared, so other elements must lie near zero, in 16 bits too.
constexpr Nudge confirming_nudge_in_lock_step{0x1p-6, 1};

double largest_share_used(const Judgement& judgement) {
  double share = 0;
  for (const auto& [name, report] : judgement.metrics) {
    if (report.status != Status::warning) share = std::max(share, report.threshold_used);
  }
  return share;
}

/// The first divergence's error, and its threshold.
std::pair<double, double> first_error(const Judgement& judgement) {
  const Divergence& first = *judgement.first_divergence;
  const MetricReport& report = judgement.metrics.at(first.metric);
  const auto index = std::ranges::find(report.steps, first.step) - report.steps.begin();
  return {report.errors.at(index), report.thresholds.at(index)};
}

class Flip {
 public:
  explicit Flip(const Sighting& seen)
      : judgement_(seen.judgement),
        step_(judgement_.first_divergence->step),
        reference_(step_of(seen.evidence.reference().trace, step_).gradients),
        candidate_(step_of(seen.evidence.candidate->trace, step_).gradients) {}

  /// Whether another run could tell anything: the mismatch has no exact form, and only calibration set its bounds.
  [[nodiscard]] bool is_conceivable() const {
    const bool calibrated = std::ranges::all_of(judgement_.metrics, [](const auto& entry) {
      return !failed(entry.second) || entry.second.threshold_source == ThresholdSource::calibrated;
    });
    if (!calibrated || step_ == 0 || judgement_.first_missing_step || !judgement_.proofs.empty()) return false;
    if (!judgement_.diverges_first(metric::gradients)) {
      return judgement_.diverges_first(metric::parameters) || first_error(judgement_).first < 0.01;
    }
    // A wrong division shows in most tensors.
    const bool broad = 2 * judgement_.bad_tensors.at(metric::gradients).size() > reference_.size();
    const bool scaled = common_factor(candidate_, reference_, tolerance()).has_value();
    return !broad || !(scaled || (step_ == 1 && error() > 0.01 && judgement_.diverges_first(metric::loss)));
  }

  [[nodiscard]] bool is_small_enough() const {
    if (!judgement_.diverges_first(metric::gradients)) return first_error(judgement_).first <= 1;
    return error() <= std::max(most_a_flip_moves, 2 * tolerance()) && first_error(judgement_).first <= 2 &&
           !common_factor(candidate_, reference_, tolerance());
  }

  /// Whether the worst tensor is off by one factor, which is not what a flip does.
  [[nodiscard]] bool stretches_a_tensor() const {
    return judgement_.diverges_first(metric::gradients) &&
           own_factor(candidate_, reference_, judgement_.bad_tensors.at(metric::gradients).front());
  }

 private:
  [[nodiscard]] double error() const { return global_distance(candidate_, reference_) / global_norm(reference_); }
  [[nodiscard]] double tolerance() const { return judgement_.gradient_tolerance.at(step_); }

  const Judgement& judgement_;
  std::int64_t step_;
  const Tensors& reference_;
  const Tensors& candidate_;
};

Look variant_of(const Sighting& seen, Look::Kind kind) { return {kind, seen.evidence.look.steering}; }

/// Calibration would have shown a reference that does not repeat. Without it, a mismatch has to ask.
Sighting unless_unrepeatable(Inquiry& inquiry, Sighting seen) {
  const Judgement again = inquiry.take(variant_of(seen, Look::Kind::reference_repeated)).judgement;
  if (again.verdict != Verdict::inconclusive || again.obstacles.front().pattern != Pattern::unrepeatable) return seen;
  seen.judgement.verdict = again.verdict;
  seen.judgement.obstacles = again.obstacles;
  return seen;
}

Sighting as_race(Sighting seen) {
  Judgement& judgement = seen.judgement;
  const Divergence& first = *judgement.first_divergence;
  const auto [error, allowed] = first_error(judgement);
  Diagnosis race{.pattern = Pattern::race,
                 .clues = {Clue::race},
                 .step = first.step,
                 .metric = first.metric,
                 .figures = {{"error", error}, {"allowed", allowed}}};
  if (first.tensor) race.tensors = {*first.tensor};
  judgement.proofs.push_back(std::move(race));
  return seen;
}

Look perturbed_from(const Sighting& seen) {
  Look look = variant_of(seen, Look::Kind::perturbed);
  look.steering.nudge = look.steering.lock_step ? confirming_nudge_in_lock_step : confirming_nudge;
  return look;
}

void note_confirmation(Judgement& first, const Judgement& second) {
  first.confirmation = {first.verdict, first.first_divergence, largest_share_used(first), second.verdict,
                        largest_share_used(second)};
}

/// `cleared` has passed where `seen` did not. That stands if the difference is small, and repeats as a race does not.
Sighting excuse_flip(Inquiry& inquiry, Sighting seen, Sighting cleared, std::string_view grounds) {
  const Judgement& first = seen.judgement;
  const bool small = Flip(seen).is_small_enough();
  const Judgement again = inquiry.take(variant_of(seen, Look::Kind::candidate_repeated)).judgement;
  if (again.verdict != Verdict::pass && again.verdict != Verdict::mismatch) return seen;
  const Divergence& at = *first.first_divergence;
  const bool repeats = again.first_divergence && again.first_divergence->step == at.step &&
                       again.first_divergence->metric == at.metric &&
                       std::abs(first_error(again).first / first_error(first).first - 1) < 0.01;
  // A GPU's atomic sums round otherwise from run to run, so there a flip need not repeat.
  const bool same_bits_due = seen.evidence.candidate->trace.fact("device") == "cpu";
  if (!repeats && (same_bits_due || !small)) return as_race(std::move(seen));
  if (!small) return seen;

  cleared.judgement.confirmation = first.confirmation;
  cleared.judgement.warnings.push_back(fmt::format(
      "a first run differed in `{}` at step {}, by {:.2g}. {}, so it was round-off, which probably flipped a sign "
      "there{}",
      at.metric, at.step, first_error(first).first, grounds, repeats ? "" : ", unless the training has a race"));
  return cleared;
}

/// Whether a second look has the error that the first one has at its first divergence.
bool shows_again(const Sighting& first, const Sighting& second) {
  const Divergence& at = first.judgement.first_divergence.value();
  const bool in_weights = !first.judgement.diverges_first(metric::gradients);
  const auto& bad = first.judgement.bad_tensors;
  const auto names = bad.find(in_weights ? metric::parameters : metric::gradients);
  if (names == bad.end() || names->second.empty() || !first.judgement.diverges_first(names->first))
    return !second.judgement.agrees_through(at.metric, at.step);
  const auto error_in = [&](const Evidence& evidence) {
    const auto of = [&](const Run& run) {
      const Step& step = step_of(run.trace, at.step);
      return tensor_of(in_weights ? step.parameters : step.gradients, names->second.front()).sketch;
    };
    return of(*evidence.candidate).minus(of(evidence.reference()));
  };
  return recurs(error_in(first.evidence), error_in(second.evidence));
}

bool ran_through(const Sighting& seen) {
  return seen.evidence.reference().outcome.kind == Outcome::Kind::finished &&
         seen.evidence.candidate->outcome.kind == Outcome::Kind::finished;
}

}  // namespace

/// An activation or an update that is nearly zero can change its sign by round-off, and then moves the run far more
/// than the nudge did. That depends on the exact weights, as a bug does not, and it repeats, as a race does not.
Sighting confirm(Inquiry& inquiry, Sighting seen) {
  if (seen.judgement.verdict != Verdict::mismatch) return seen;
  if (seen.evidence.calibration == nullptr) return unless_unrepeatable(inquiry, std::move(seen));
  if (!Flip(seen).is_conceivable()) return seen;
  Sighting second = inquiry.take(perturbed_from(seen));
  note_confirmation(seen.judgement, second.judgement);
  if (second.judgement.verdict != Verdict::pass) return seen;
  return excuse_flip(inquiry, std::move(seen), std::move(second), "Both sides agree from slightly changed weights");
}

Sighting confirm_in_lock_step(Inquiry& inquiry, Sighting locked) {
  if (locked.judgement.verdict != Verdict::mismatch) return locked;
  if (const Flip flip(locked); !flip.is_conceivable() || !flip.is_small_enough() || flip.stretches_a_tensor())
    return locked;
  const Sighting second = inquiry.take(perturbed_from(locked));
  if (!ran_through(second)) return locked;

  Sighting both{.evidence = locked.evidence};
  LockStepEvidence& lock_step = both.evidence.lock_step.value();
  lock_step.second_reference = &second.evidence.reference().trace;
  lock_step.second_candidate = &second.evidence.candidate->trace;
  both.judgement = judge(both.evidence, inquiry.criteria());
  note_confirmation(locked.judgement, both.judgement);
  both.judgement.confirmation = locked.judgement.confirmation;
  if (both.judgement.verdict != Verdict::pass) return both;
  return excuse_flip(inquiry, std::move(locked), std::move(both), "From slightly changed weights that error is gone");
}

bool may_be_a_flip(Inquiry& inquiry, const Sighting& seen) {
  if (!seen.judgement.confirmation || !Flip(seen).is_small_enough()) return false;
  const Sighting second = inquiry.take(perturbed_from(seen));
  return ran_through(second) && !shows_again(seen, second);
}

Sighting clear_by_lock_step(Inquiry& inquiry, Sighting free, Sighting locked) {
  if (may_be_a_flip(inquiry, free))
    return excuse_flip(inquiry, std::move(free), std::move(locked), "Both sides agree in lock-step");
  // Only an error that comes again with other weights is known to be no race.
  if (free.judgement.confirmation && free.judgement.diverges_first(metric::gradients)) {
    const Sighting second = inquiry.take(perturbed_from(free));
    free.judgement.agrees_in_lock_step = ran_through(second) && shows_again(free, second);
  }
  return free;
}

}  // namespace gradgate
