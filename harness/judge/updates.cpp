#include "judge/updates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "judge/calibration.hpp"
#include "judge/defaults.hpp"
#include "judge/gradient_limits.hpp"
#include "judge/step_noise.hpp"
#include "judge/tensor_checks.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

Tensor with_sketch(Tensor tensor, const Sketch& sketch) {
  tensor.sketch = sketch;
  tensor.norm = sketch.norm();
  return tensor;
}

}  // namespace

UpdateJudge::UpdateJudge(const Evidence& evidence, const Criteria& criteria, Judgement& judgement, std::size_t steps,
                         const std::set<std::string>& noise_driven)
    : evidence_(evidence),
      reference_(evidence.reference().trace),
      candidate_(evidence.candidate->trace),
      judgement_(judgement),
      chosen_(criteria.threshold(metric::parameters)),
      adaptive_(reference_.fact("optimizer") != "sgd"),
      noise_driven_(noise_driven),
      tally_(metric::parameters, threshold_source(chosen_, evidence), steps) {}

void UpdateJudge::compare_initial_weights() {
  const Tensors& reference = step_of(reference_, 0).parameters;
  const Tensors& candidate = step_of(candidate_, 0).parameters;
  const double norm = global_norm(reference);
  std::vector<TensorError> errors;
  bool differ = false;
  for (const auto& [name, tensor] : reference) {
    const Tensor& other = tensor_of(candidate, name);
    if (!covered(judgement_, name, tensor, other, 0)) continue;
    const double error = tensor.sketch.minus(other.sketch).norm() / std::max(tensor.norm, least_tensor_share * norm);
    errors.push_back({name, error, 4 * least_drift(std::max(tensor.dtype, other.dtype))});
    differ = differ || error > errors.back().threshold;
  }
  if (differ) tally_.add(0, norm, global_norm(candidate), std::move(errors));
}

UpdateJudge::Changes UpdateJudge::changes_at(std::int64_t step) const {
  if (!evidence_.lock_step) return {parameter_changes(reference_, step), parameter_changes(candidate_, step)};
  Changes changes;
  const Tensors& before = step_of(reference_, step - 1).parameters;
  const Tensors& candidate = step_of(candidate_, step).parameters;
  for (const auto& [name, tensor] : step_of(reference_, step).parameters) {
    if (!before.contains(name)) continue;
    const Sketch update = tensor.sketch.minus(before.at(name).sketch);
    changes.reference[name] = with_sketch(tensor, update);
    if (!candidate.contains(name)) continue;
    changes.candidate[name] =
        with_sketch(candidate.at(name), update.plus(update_error(reference_, candidate_, name, step)));
  }
  return changes;
}

/// Absolute.
double UpdateJudge::drift(const std::string& name, const Tensor& change, std::int64_t step) const {
  const bool few = change.elements < few_elements;
  if (!evidence_.lock_step) {
    const Drift& drift = drift_of(evidence_.calibration->parameters, name);
    return few ? drift.around(step) : drift.until(step);
  }
  // An optimizer remembers earlier steps, so the noise of either twin counts.
  double most = 0;
  for (const StepNoise* twin : {evidence_.lock_step->same_forward, evidence_.lock_step->other_forward}) {
    if (twin == nullptr) continue;
    const Scatter& update = twin->of(name).update;
    most = std::max(most, few ? update.largest(step) : update.typical(step));
    // A gradient may be all round-off at one step only, as a key's bias is until weight decay has a hold on it.
    if (adaptive_ && is_low(judgement_.precision)) most = std::max(most, update.at(step));
  }
  return most;
}

/// An adaptive optimizer moves an element by the learning rate however small its gradient is, so one whose gradient
/// is within round-off of zero may go either way. The coarser the type, the more such elements there are.
double UpdateJudge::sign_noise(const Tensor& change, std::int64_t step) const {
  if (!adaptive_) return 0;
  // In fp32 few elements are that near zero, and a confirming look excuses those.
  if (evidence_.lock_step && judgement_.precision == Precision::fp32)
    return largest_update_ * std::min(0.25, 1e-3 * std::sqrt(static_cast<double>(change.elements)));
  // In a small tensor, no element stays that near zero for three steps.
  const bool settled = evidence_.lock_step && step > 3 && change.elements < 1024;
  const Precision precision = judgement_.precision;
  return largest_update_ * (is_low(precision) && !settled ? 4 : precision == Precision::fp64 ? 1e-6 : 0.25);
}

/// What round-off explains in a parameter's change; absolute.
double UpdateJudge::change_noise(const std::string& name, const Tensor& change, std::int64_t step,
                                 double gradient_noise) const {
  const Tensor& parameter = tensor_of(step_of(reference_, step).parameters, name);
  const Precision precision = judgement_.precision;
  const double storage = 4 * least_drift(parameter.dtype) * parameter.norm;
  if (change.norm == 0 && !(evidence_.lock_step && is_low(parameter.dtype))) return storage;
  const double least = std::max(storage, sign_noise(change, step));
  if (evidence_.calibration == nullptr)
    return std::max(least, default_threshold(metric::parameters, precision) * change.norm);
  return std::max({least, drift_factor(precision) * drift(name, change, step), gradient_noise * change.norm});
}

/// A change that the nudged run made too. No floor may excuse a tensor that does not move at all.
bool UpdateJudge::surely_moves(const std::string& name, const Tensor& change, std::int64_t step) const {
  if (change.norm == 0 || noise_driven_.contains(name)) return false;
  const bool few = change.elements < few_elements;
  if (evidence_.calibration == nullptr) return !is_low(change.dtype) && !few;
  // A few elements, or one update, may well be lost to the type that the weights are kept in.
  const double storage = 4 * least_drift(change.dtype) * tensor_of(step_of(reference_, step).parameters, name).norm;
  if ((few || evidence_.lock_step) && change.norm < 2 * storage) return false;
  return 2 * drift(name, change, step) < change.norm;
}

void UpdateJudge::note_update_size(std::int64_t step) {
  const Tensors& before = step_of(reference_, step - 1).parameters;
  for (const auto& [name, tensor] : step_of(reference_, step).parameters) {
    if (tensor.elements == 0 || !before.contains(name)) continue;
    const double moved = tensor.sketch.minus(before.at(name).sketch).norm();
    largest_update_ = std::max(largest_update_, moved / std::sqrt(static_cast<double>(tensor.elements)));
  }
}

/// Flipped signs move an update but keep its size. If the size of all changes together is off, round-off is not the
/// cause, and this gives the tighter, relative bound that each tensor is then held to.
std::optional<double> UpdateJudge::bound_from_size(const Changes& changes, std::int64_t step) const {
  if (evidence_.calibration == nullptr || chosen_.kind == Threshold::Kind::fixed) return std::nullopt;
  double reference_squares = 0;
  double candidate_squares = 0;
  double drift_squares = 0;
  for (const auto& [name, change] : changes.reference) {
    // One update of a 16-bit weight is mostly its rounding.
    if (noise_driven_.contains(name) || change.elements < few_elements || (evidence_.lock_step && is_low(change.dtype)))
      continue;
    reference_squares += std::pow(change.norm, 2);
    candidate_squares += std::pow(tensor_of(changes.candidate, name).norm, 2);
    drift_squares += std::pow(drift(name, change, step), 2);
  }
  const double bound = 0.05 + (std::sqrt(drift_squares / reference_squares) / 2);
  return std::abs(std::sqrt(candidate_squares / reference_squares) - 1) > bound ? std::optional(bound) : std::nullopt;
}

bool UpdateJudge::is_flip(const std::string& name, std::int64_t step) const {
  if (!has_second_pair(evidence_, step)) return false;
  const LockStepEvidence second = evidence_.lock_step.value_or(LockStepEvidence{});
  return !recurs(update_error(reference_, candidate_, name, step),
                 update_error(*second.second_reference, *second.second_candidate, name, step));
}

void UpdateJudge::compare(std::int64_t step) {
  if (chosen_.kind == Threshold::Kind::off) return;
  const Changes changes = changes_at(step);
  note_update_size(step);
  const double norm = global_norm(changes.reference);
  const auto size_bound = bound_from_size(changes, step);
  const double gradient_noise = GradientLimits(evidence_, judgement_.precision, step).of_all();
  std::vector<TensorError> errors;
  for (const auto& [name, change] : changes.reference) {
    if (!changes.candidate.contains(name)) {
      obstruct(judgement_, Pattern::missing_metric,
               fmt::format("the candidate did not record `{}` at step {}", name, step));
      continue;
    }
    const Tensor& other = changes.candidate.at(name);
    if (!covered(judgement_, name, change, other, step)) continue;
    const double scale = std::max({change.norm, least_tensor_share * norm, 1e-30});
    const double error = change.sketch.minus(other.sketch).norm();
    double allowed = chosen_.kind == Threshold::Kind::fixed ? chosen_.value * scale
                                                            : change_noise(name, change, step, gradient_noise);
    if (size_bound && change.norm > 0) allowed = std::min(allowed, *size_bound * scale);
    if (other.norm <= 1e-6 * change.norm && surely_moves(name, change, step))
      allowed = std::min(allowed, change.norm / 2);
    if (adaptive_ && noise_driven_.contains(name)) {
      const double full_steps = static_cast<double>(step) * std::sqrt(static_cast<double>(change.elements));
      allowed = std::max(allowed, 4 * largest_update_ * full_steps);
    }
    if (error > allowed && is_flip(name, step)) allowed = std::max(allowed, most_a_flip_moves_a_tensor * scale);
    errors.push_back({name, error / scale, allowed / scale});
  }
  tally_.add(step, norm, global_norm(changes.candidate), std::move(errors));
}

void UpdateJudge::finish() {
  if (chosen_.kind != Threshold::Kind::off) tally_.finish(judgement_);
}

}  // namespace gradgate
