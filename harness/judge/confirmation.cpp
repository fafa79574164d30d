#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "judge/defaults.hpp"
#include "judge/inquiry.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// Enough to move every activation off the edge that it stood on.
constexpr Nudge confirming_nudge{0x1p-8, 1};

/// A flipped sign changes what one unit of one row adds, which is less than this share of all gradients.
constexpr double most_a_flip_moves = 0.25;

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
    // A wrong division shows at the first step, in most tensors.
    const bool broad = 2 * judgement_.bad_tensors.at(metric::gradients).size() > reference_.size();
    const bool scaled = common_factor(candidate_, reference_, tolerance()).has_value();
    return step_ > 1 || !broad || !(scaled || (error() > 0.01 && judgement_.diverges_first(metric::loss)));
  }

  [[nodiscard]] bool is_small_enough() const {
    if (!judgement_.diverges_first(metric::gradients)) return first_error(judgement_).first <= 1;
    return error() <= std::max(most_a_flip_moves, 2 * tolerance()) && first_error(judgement_).first <= 2 &&
           !common_factor(candidate_, reference_, tolerance());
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

}  // namespace

/// An activation or an update that stands on zero can change its sign by round-off, and then moves the run far more
/// than the nudge did. That depends on the exact weights, as a bug does not, and it repeats, as a race does not.
Sighting confirm(Inquiry& inquiry, Sighting seen) {
  Judgement& first = seen.judgement;
  if (first.verdict != Verdict::mismatch) return seen;
  if (seen.evidence.calibration == nullptr) return unless_unrepeatable(inquiry, std::move(seen));
  const Flip flip(seen);
  if (!flip.is_conceivable()) return seen;

  Look perturbed = variant_of(seen, Look::Kind::perturbed);
  perturbed.steering.nudge = confirming_nudge;
  Sighting second = inquiry.take(perturbed);
  first.confirmation = {first.verdict, first.first_divergence, largest_share_used(first), second.judgement.verdict,
                        largest_share_used(second.judgement)};
  if (second.judgement.verdict != Verdict::pass) return seen;

  const Judgement again = inquiry.take(variant_of(seen, Look::Kind::candidate_repeated)).judgement;
  if (again.verdict != Verdict::pass && again.verdict != Verdict::mismatch) return seen;
  const Divergence& at = *first.first_divergence;
  const bool repeats = again.first_divergence && again.first_divergence->step == at.step &&
                       again.first_divergence->metric == at.metric &&
                       std::abs(first_error(again).first / first_error(first).first - 1) < 0.01;
  // A GPU's atomic sums round otherwise from run to run, so there a flip need not repeat.
  const bool same_bits_due = seen.evidence.candidate->trace.fact("device") == "cpu";
  if (!repeats && (same_bits_due || !flip.is_small_enough())) return as_race(std::move(seen));
  if (!flip.is_small_enough()) return seen;

  second.judgement.confirmation = first.confirmation;
  second.judgement.warnings.push_back(
      fmt::format("a first run differed in `{}` at step {}, by {:.2g}. Both sides agree from slightly changed weights, "
                  "so round-off "
                  "flipped a sign there{}",
                  at.metric, at.step, first_error(first).first, repeats ? "" : ", unless the training has a race"));
  return second;
}

}  // namespace gradgate
