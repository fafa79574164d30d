#include "judge/tensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "judge/calibration.hpp"
#include "judge/defaults.hpp"
#include "judge/tensor_math.hpp"
#include "judge/tensor_tally.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// A threshold this wide would let gradients of half the size through.
constexpr double blind_tolerance = 0.5;

/// A tensor this small is, like a scalar, too few numbers for one step's drift to be typical.
constexpr std::int64_t few_elements = 16;

std::set<std::string> names_in(const Tensors& a, const Tensors& b) {
  std::set<std::string> names;
  for (const auto* tensors : {&a, &b}) {
    for (const auto& [name, tensor] : *tensors) names.insert(name);
  }
  return names;
}

double drift_at(const Drift& drift, const Tensor& tensor, std::int64_t step) {
  return tensor.elements < few_elements ? drift.around(step) : drift.until(step);
}

class TensorJudge {
 public:
  TensorJudge(const Evidence& evidence, const Criteria& criteria, Judgement& judgement, std::size_t steps)
      : reference_(evidence.reference().trace),
        candidate_(evidence.candidate->trace),
        calibration_(evidence.calibration),
        criteria_(criteria),
        judgement_(judgement),
        precision_(judgement.precision),
        adaptive_(reference_.fact("optimizer") != "sgd"),
        gradients_(metric::gradients, source(metric::gradients), steps),
        parameters_(metric::parameters, source(metric::parameters), steps) {}

  /// The two runs must name the same tensors, or no comparison of them means anything.
  bool same_model() {
    const Tensors& ours = step_of(reference_, 0).parameters;
    const Tensors& theirs = step_of(candidate_, 0).parameters;
    for (const auto& name : names_in(ours, theirs)) {
      if (tensor_of(ours, name).elements == tensor_of(theirs, name).elements) continue;
      obstruct(Pattern::different_tensors,
               fmt::format("the runs do not hold the same tensors: `{}` has {} elements in the reference and {} in the "
                           "candidate. If the script splits or renames it by hand, say how under `subject.shards` or "
                           "`subject.rename`. If the models differ on purpose, set the thresholds of `gradients` and "
                           "`parameters` to off",
                           name, tensor_of(ours, name).elements, tensor_of(theirs, name).elements));
      return false;
    }
    return true;
  }

  void compare_initial_weights() {
    const Tensors& ours = step_of(reference_, 0).parameters;
    const Tensors& theirs = step_of(candidate_, 0).parameters;
    const double norm = global_norm(ours);
    std::vector<TensorError> errors;
    bool differ = false;
    for (const auto& [name, tensor] : ours) {
      const Tensor& other = tensor_of(theirs, name);
      if (!covered(name, tensor, other, 0)) continue;
      const double error = tensor.sketch.minus(other.sketch).norm() / std::max(tensor.norm, least_tensor_share * norm);
      errors.push_back({name, error, 4 * least_drift(std::max(tensor.dtype, other.dtype))});
      differ = differ || error > errors.back().threshold;
    }
    if (differ) parameters_.add(0, norm, global_norm(theirs), std::move(errors));
  }

  /// Returns false once the reference has nothing more to give.
  bool compare_step(std::int64_t number) {
    const Step& step = step_of(reference_, number);
    if (step.skipping_ranks > 0) return true;
    if (!std::isfinite(global_norm(step.gradients)) || !std::isfinite(global_norm(step.parameters))) {
      obstruct(Pattern::reference_nonfinite,
               fmt::format("the reference's tensors are not finite at step {}, so there is nothing "
                           "to compare with. Make the training finite on one device first",
                           number));
      return false;
    }
    if (!step.gradients.empty()) compare_gradients(number);
    if (!step.parameters.empty()) compare_parameters(number);
    return true;
  }

  void finish() {
    if (!criteria_.is_off(metric::gradients)) gradients_.finish(judgement_);
    if (!criteria_.is_off(metric::parameters)) parameters_.finish(judgement_);
  }

 private:
  [[nodiscard]] ThresholdSource source(const char* metric) const {
    if (criteria_.threshold(metric).kind == Threshold::Kind::fixed) return ThresholdSource::user;
    return calibration_ != nullptr ? ThresholdSource::calibrated : ThresholdSource::defaults;
  }

  void obstruct(Pattern pattern, std::string reason) {
    if (std::ranges::count(judgement_.obstacles, pattern, &Obstacle::pattern) > 0) return;
    judgement_.obstacles.push_back({pattern, std::move(reason)});
  }

  bool covered(const std::string& name, const Tensor& ours, const Tensor& theirs, std::int64_t number) {
    if (ours.whole && theirs.whole) return true;
    obstruct(Pattern::partial_tensor,
             fmt::format("the pieces that the {}'s ranks recorded of `{}` at step {} do not make up the "
                         "tensor. Look at how it is sharded",
                         ours.whole ? "candidate" : "reference", name, number));
    return false;
  }

  /// What round-off explains in all gradients as one vector.
  [[nodiscard]] double gradient_noise(std::int64_t number) const {
    if (calibration_ == nullptr) return default_threshold(metric::gradients, precision_);
    return drift_factor(precision_) * std::max(calibration_->all_gradients.until(number), least_drift(precision_));
  }

  /// The same in one tensor, relative to `scale`.
  [[nodiscard]] double gradient_noise(const std::string& name, const Tensor& tensor, std::int64_t number, double norm,
                                      double scale) const {
    if (calibration_ == nullptr) return gradient_noise(number);
    // Round-off in the large tensors reaches the small ones. In 16 bits that floor would hide them altogether.
    const double spill = is_low(precision_) ? 0 : least_drift(precision_) * norm / scale;
    const double drift = drift_at(drift_of(calibration_->gradients, name), tensor, number);
    return std::max(gradient_noise(number), drift_factor(precision_) * std::max(drift, spill));
  }

  void compare_gradients(std::int64_t number) {
    const Tensors& ours = step_of(reference_, number).gradients;
    const Tensors& theirs = step_of(candidate_, number).gradients;
    const Threshold chosen = criteria_.threshold(metric::gradients);
    const bool fixed = chosen.kind == Threshold::Kind::fixed;
    const double norm = global_norm(ours);
    if (theirs.empty() && chosen.kind != Threshold::Kind::off) {
      return obstruct(Pattern::missing_metric, fmt::format("the candidate recorded no gradient at step {}", number));
    }
    if (norm == 0 && global_norm(theirs) == 0) return;  // Two zeros are no evidence.

    std::vector<TensorError> errors;
    for (const auto& name : names_in(ours, theirs)) {
      const Tensor& tensor = tensor_of(ours, name);
      const Tensor& other = tensor_of(theirs, name);
      const double scale = std::max({tensor.norm, least_tensor_share * norm, 1e-30});
      const double noise = gradient_noise(name, tensor, number, norm, scale);
      if (tensor.norm < noise * scale && (tensor.norm > 0 || other.norm > 0)) noise_driven_.insert(name);
      if (!covered(name, tensor, other, number)) continue;
      errors.push_back({name, tensor.sketch.minus(other.sketch).norm() / scale, fixed ? chosen.value : noise});
    }
    gradients_.add(number, norm, global_norm(theirs), std::move(errors));
    judgement_.gradient_tolerance[number] = fixed ? chosen.value : gradient_noise(number);
    if (chosen.kind == Threshold::Kind::automatic && gradient_noise(number) >= blind_tolerance) {
      obstruct(Pattern::noise,
               fmt::format("from step {} round-off alone moves the reference's gradients so far that the "
                           "threshold is {:.0f}%, which would hide a real bug. Gate fewer steps, a lower "
                           "learning rate or a finer precision",
                           number, 100 * gradient_noise(number)));
    }
  }

  /// An adaptive optimizer moves an element by the learning rate however small its gradient is, so one whose gradient
  /// is within round-off of zero may go either way. The coarser the type, the more such elements there are.
  [[nodiscard]] double sign_noise() const {
    if (!adaptive_) return 0;
    return largest_update_ * (is_low(precision_) ? 4 : precision_ == Precision::fp32 ? 0.25 : 1e-6);
  }

  /// What round-off explains in a parameter's change; absolute.
  [[nodiscard]] double change_noise(const std::string& name, const Tensor& change, std::int64_t number) const {
    const Tensor& parameter = tensor_of(step_of(reference_, number).parameters, name);
    const double storage = 4 * least_drift(parameter.dtype) * parameter.norm;
    if (change.norm == 0) return storage;
    if (calibration_ == nullptr) {
      return std::max({storage, sign_noise(), default_threshold(metric::parameters, precision_) * change.norm});
    }
    const double drift = drift_at(drift_of(calibration_->parameters, name), change, number);
    return std::max({storage, sign_noise(), drift_factor(precision_) * drift, gradient_noise(number) * change.norm});
  }

  /// A change that the nudged run made too. No floor may excuse a tensor that does not move at all.
  [[nodiscard]] bool surely_moves(const std::string& name, const Tensor& change, std::int64_t number) const {
    if (change.norm == 0 || noise_driven_.contains(name)) return false;
    if (calibration_ == nullptr) return !is_low(change.dtype) && change.elements >= few_elements;
    return change.elements >= few_elements && 2 * drift_of(calibration_->parameters, name).until(number) < change.norm;
  }

  void note_update_size(const Tensors& changes, std::int64_t number) {
    for (const auto& [name, change] : changes) {
      const double moved = change.sketch.minus(tensor_of(previous_changes_, name).sketch).norm();
      if (change.elements > 0 && step_of(reference_, number - 1).parameters.contains(name)) {
        largest_update_ = std::max(largest_update_, moved / std::sqrt(static_cast<double>(change.elements)));
      }
    }
    previous_changes_ = changes;
  }

  /// Flipped signs move an update but keep its size. If the size of all changes together is off, round-off is not the
  /// cause, and this gives the tighter, relative bound that each tensor is then held to.
  [[nodiscard]] std::optional<double> bound_from_size(const Tensors& ours, const Tensors& theirs,
                                                      std::int64_t number) const {
    if (calibration_ == nullptr) return std::nullopt;
    double our_squares = 0;
    double their_squares = 0;
    double drift_squares = 0;
    for (const auto& [name, change] : ours) {
      if (noise_driven_.contains(name) || change.elements < few_elements) continue;
      our_squares += std::pow(change.norm, 2);
      their_squares += std::pow(tensor_of(theirs, name).norm, 2);
      drift_squares += std::pow(drift_of(calibration_->parameters, name).until(number), 2);
    }
    const double bound = 0.05 + std::sqrt(drift_squares / our_squares) / 2;
    return std::abs(std::sqrt(their_squares / our_squares) - 1) > bound ? std::optional(bound) : std::nullopt;
  }

  void compare_parameters(std::int64_t number) {
    const Tensors ours = parameter_changes(reference_, number);
    const Tensors theirs = parameter_changes(candidate_, number);
    const Threshold chosen = criteria_.threshold(metric::parameters);
    if (chosen.kind == Threshold::Kind::off) return;
    note_update_size(ours, number);
    const double norm = global_norm(ours);
    const auto size_bound =
        chosen.kind == Threshold::Kind::fixed ? std::nullopt : bound_from_size(ours, theirs, number);
    std::vector<TensorError> errors;
    for (const auto& [name, change] : ours) {
      if (!theirs.contains(name)) {
        obstruct(Pattern::missing_metric, fmt::format("the candidate did not record `{}` at step {}", name, number));
        continue;
      }
      const Tensor& other = theirs.at(name);
      if (!covered(name, change, other, number)) continue;
      const double scale = std::max({change.norm, least_tensor_share * norm, 1e-30});
      double allowed =
          chosen.kind == Threshold::Kind::fixed ? chosen.value * scale : change_noise(name, change, number);
      if (size_bound && change.norm > 0) allowed = std::min(allowed, *size_bound * scale);
      if (other.norm == 0 && surely_moves(name, change, number)) allowed = std::min(allowed, change.norm / 2);
      if (adaptive_ && noise_driven_.contains(name)) {
        const double full_steps = static_cast<double>(number) * std::sqrt(static_cast<double>(change.elements));
        allowed = std::max(allowed, 4 * largest_update_ * full_steps);
      }
      errors.push_back({name, change.sketch.minus(other.sketch).norm() / scale, allowed / scale});
    }
    parameters_.add(number, norm, global_norm(theirs), std::move(errors));
  }

  const Trace& reference_;
  const Trace& candidate_;
  const Calibration* calibration_;
  const Criteria& criteria_;
  Judgement& judgement_;
  Precision precision_;
  bool adaptive_;
  TensorTally gradients_;
  TensorTally parameters_;
  std::set<std::string> noise_driven_;  ///< Tensors whose gradient has been nothing but round-off.
  Tensors previous_changes_;
  double largest_update_ = 0;  ///< Per element, which under an adaptive optimizer is the learning rate.
};

}  // namespace

void judge_tensors(const Evidence& evidence, const Criteria& criteria, const std::vector<std::int64_t>& steps,
                   Judgement& judgement) {
  if (criteria.is_off(metric::gradients) && criteria.is_off(metric::parameters)) return;
  TensorJudge tensors(evidence, criteria, judgement, steps.size());
  if (!tensors.same_model()) return;
  tensors.compare_initial_weights();
  for (const auto step : steps) {
    if (!tensors.compare_step(step)) break;
  }
  tensors.finish();
}

}  // namespace gradgate
