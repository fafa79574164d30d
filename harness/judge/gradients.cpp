#include "judge/gradients.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/text.hpp"
#include "judge/step_noise.hpp"
#include "judge/tensor_checks.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// A threshold this wide would let gradients of half the size through.
constexpr double blind_tolerance = 0.5;

Sketch gradient_error(const Trace& reference, const Trace& candidate, const std::string& name, std::int64_t step) {
  return tensor_of(step_of(candidate, step).gradients, name)
      .sketch.minus(tensor_of(step_of(reference, step).gradients, name).sketch);
}

}  // namespace

GradientJudge::GradientJudge(const Evidence& evidence, const Criteria& criteria, Judgement& judgement,
                             std::size_t steps)
    : evidence_(evidence),
      reference_(evidence.reference().trace),
      candidate_(evidence.candidate->trace),
      judgement_(judgement),
      chosen_(criteria.threshold(metric::gradients)),
      tally_(metric::gradients, threshold_source(chosen_, evidence), steps) {}

void GradientJudge::compare(std::int64_t step) {
  const Tensors& reference = step_of(reference_, step).gradients;
  const Tensors& candidate = step_of(candidate_, step).gradients;
  const bool fixed = chosen_.kind == Threshold::Kind::fixed;
  const double norm = global_norm(reference);
  if (candidate.empty() && chosen_.kind != Threshold::Kind::off) {
    return obstruct(judgement_, Pattern::missing_metric,
                    fmt::format("the candidate recorded no gradient at step {}", step));
  }
  if (norm == 0 && global_norm(candidate) == 0) return;  // Two zeros are no evidence.

  const GradientLimits limits(evidence_, judgement_.precision, step);
  std::vector<TensorError> errors;
  Slack slack;
  for (const auto& name : names_in(reference, candidate)) {
    const Tensor& tensor = tensor_of(reference, name);
    const Tensor& other = tensor_of(candidate, name);
    GradientLimit limit = limits.of(name, tensor, other);
    if (tensor.norm < limit.distance * limit.scale && (tensor.norm > 0 || other.norm > 0)) noise_driven_.insert(name);
    if (fixed) {
      // What calibration allows a small tensor is still allowed, unless the user's threshold is tighter on the whole.
      const double floor = std::max(limit.scale, least_tensor_share * norm);
      const double own = std::max(chosen_.value, limit.distance);
      limit = own * limit.scale < chosen_.value * floor ? GradientLimit{.scale = limit.scale, .distance = own}
                                                        : GradientLimit{.scale = floor, .distance = chosen_.value};
    }
    const bool is_short = tensor.whole && !other.whole && lacks_only_zeros(name, step) &&
                          gradient_error(reference_, candidate_, name, step).norm() > limit.distance * limit.scale;
    if (!is_short && !covered(judgement_, name, tensor, other, step)) continue;
    note_sight(name, tensor, limit, norm);
    errors.push_back(error_of(name, limit, step, slack));
  }
  tally_.add(step, norm, global_norm(candidate), std::move(errors));
  note_slack(slack, norm, fixed ? chosen_.value : limits.of_all(), step);
}

/// Of the two tests, the one that the tensor does worse in.
TensorError GradientJudge::error_of(const std::string& name, const GradientLimit& limit, std::int64_t step,
                                    Slack& slack) const {
  const Tensor& tensor = tensor_of(step_of(reference_, step).gradients, name);
  const Tensor& other = tensor_of(step_of(candidate_, step).gradients, name);
  TensorError error{name, gradient_error(reference_, candidate_, name, step).norm() / limit.scale, limit.distance};
  // A bug may point against the error that is there already.
  slack.squares += std::pow((error.threshold + error.error) * limit.scale, 2);
  if (limit.length) {
    const double stretch = std::abs(other.norm - tensor.norm) / limit.scale;
    const double unseen = std::min(*limit.length + stretch, error.threshold + error.error);
    slack.scale = std::min(slack.scale.value_or(unseen), unseen);
    if (stretch * error.threshold > error.error * *limit.length) error = {name, stretch, *limit.length};
  }
  if (is_flip(name, error, step)) error.threshold = most_a_flip_moves_a_tensor;
  return error;
}

bool GradientJudge::is_flip(const std::string& name, const TensorError& error, std::int64_t step) const {
  if (error.error <= error.threshold || !has_second_pair(evidence_, step)) return false;
  const Tensors& reference = step_of(reference_, step).gradients;
  const LockStepEvidence second = evidence_.lock_step.value_or(LockStepEvidence{});
  return global_distance(step_of(candidate_, step).gradients, reference) <=
             most_a_flip_moves * global_norm(reference) &&
         !recurs(gradient_error(reference_, candidate_, name, step),
                 gradient_error(*second.second_reference, *second.second_candidate, name, step));
}

/// Whether the part of a gradient that no rank recorded is one that no rank has. The probe may also have missed it,
/// but then it would at every step, and the update would not show it.
bool GradientJudge::lacks_only_zeros(const std::string& name, std::int64_t step) const {
  if (!tensor_of(step_of(candidate_, step).parameters, name).whole) return false;
  const bool whole_elsewhere = std::ranges::any_of(candidate_.steps, [&](const auto& entry) {
    const Tensor& gradient = tensor_of(entry.second.gradients, name);
    return gradient.whole && gradient.elements > 0;
  });
  const auto update = [&](const Trace& trace) {
    return tensor_of(step_of(trace, step).parameters, name)
        .sketch.minus(tensor_of(step_of(trace, step - 1).parameters, name).sketch);
  };
  return whole_elsewhere || update(candidate_).minus(update(reference_)).norm() > 0.25 * update(reference_).norm();
}

void GradientJudge::note_sight(const std::string& name, const Tensor& tensor, const GradientLimit& limit, double norm) {
  if (tensor.norm == 0) return;
  const double allowed = std::min(limit.distance, limit.length.value_or(limit.distance)) * limit.scale / tensor.norm;
  const bool matters = tensor.norm >= least_tensor_share * norm && 2 * limit.noise < tensor.norm;
  Sight& sight = sights_[name];
  sight.sees_half = sight.sees_half || allowed < blind_tolerance;
  sight.matters = sight.matters || matters;
  if (matters) judgement_.widest_gradient_threshold = std::max(judgement_.widest_gradient_threshold, allowed);
}

void GradientJudge::note_slack(const Slack& slack, double norm, double tolerance, std::int64_t step) {
  judgement_.gradient_tolerance[step] = tolerance;
  if (chosen_.kind == Threshold::Kind::off || norm == 0) return;
  Coverage& coverage = judgement_.coverage;
  const double any_error = std::sqrt(slack.squares) / norm;
  coverage.gradient_error = std::max(coverage.gradient_error.value_or(0), any_error);
  if (evidence_.lock_step)
    coverage.scale_error =
        std::max(coverage.scale_error.value_or(0), std::min(any_error, slack.scale.value_or(any_error)));
  if (chosen_.kind == Threshold::Kind::fixed || std::min(tolerance, slack.scale.value_or(tolerance)) < blind_tolerance)
    return;
  obstruct(judgement_, Pattern::noise,
           fmt::format("from step {} round-off alone moves the reference's gradients so far that the threshold is "
                       "{:.0f}%, which would hide a real bug. Gate fewer steps, a lower learning rate or a finer "
                       "precision",
                       step, 100 * tolerance));
}

void GradientJudge::report_unseen() {
  std::vector<std::string> unseen;
  for (const auto& [name, sight] : sights_) {
    if (sight.sees_half) continue;
    if (!sight.matters) {
      unseen.push_back(name);
    } else if (chosen_.kind == Threshold::Kind::fixed) {
      obstruct(judgement_, Pattern::noise,
               fmt::format("`gradients` has a threshold of {:.0f}%, which would let a halved tensor pass. Lower it, or "
                           "set it to `auto` or `off`",
                           100 * chosen_.value));
    } else {
      obstruct(judgement_, Pattern::noise,
               fmt::format("round-off alone moves the gradient of `{}` so far that half of it would pass at every "
                           "step. Gate a larger batch or a finer precision",
                           name));
    }
  }
  if (unseen.empty()) return;
  judgement_.coverage.left_out.push_back(
      fmt::format("the gradient of `{}`{}, too near round-off to judge", unseen.front(),
                  unseen.size() > 1 ? " and of " + counted(unseen.size() - 1, "more tensor") : ""));
}

void GradientJudge::finish() {
  if (chosen_.kind == Threshold::Kind::off) return;
  report_unseen();
  tally_.finish(judgement_);
}

}  // namespace gradgate
