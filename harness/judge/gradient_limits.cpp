#include "judge/gradient_limits.hpp"

#include <algorithm>
#include <cmath>

#include "judge/calibration.hpp"
#include "judge/defaults.hpp"
#include "judge/step_noise.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// The least threshold of a small tensor where calibration may miss its noise. It still shows a halved one.
constexpr double small_tensor_tolerance = 0.25;

/// A layout divides by other counts than one device does, and a 16-bit type rounds each such factor.
double least_stretch(Precision precision) { return (is_low(precision) ? 3 : 200) * least_drift(precision); }

/// How many times a gradient may be rounded to the compute type, as the parts of a step are added up.
std::size_t roundings_in(const Trace& trace, std::int64_t step) {
  const bool summed_coarsely =
      std::ranges::any_of(step_of(trace, step).gradients, [](const auto& entry) { return is_low(entry.second.dtype); });
  if (!summed_coarsely || !trace.ranks.front().steps.contains(step)) return trace.ranks.size();
  return trace.ranks.size() + trace.ranks.front().steps.at(step).passes.size();
}

double limit_of_all(const Evidence& evidence, const StepNoise* noise, Precision precision, std::int64_t step) {
  if (evidence.calibration == nullptr) return default_threshold(metric::gradients, precision);
  const double drift =
      noise != nullptr ? noise->all_gradients.typical(step) : evidence.calibration->all_gradients.until(step);
  // They add up at random, and each is of a partial sum.
  const double summing = std::sqrt(static_cast<double>(roundings_in(evidence.candidate->trace, step))) / 4;
  return drift_factor(precision) * std::max(drift, least_drift(precision) * std::max(1.0, summing));
}

}  // namespace

GradientLimits::GradientLimits(const Evidence& evidence, Precision precision, std::int64_t step)
    : calibration_(evidence.calibration),
      noise_(noise_at(evidence, step)),
      precision_(precision),
      step_(step),
      norm_(global_norm(step_of(evidence.reference().trace, step).gradients)),
      of_all_(limit_of_all(evidence, noise_, precision, step)) {}

double GradientLimits::floored_norm(const Tensor& reference) const {
  return std::max({reference.norm, least_tensor_share * norm_, 1e-30});
}

GradientLimit GradientLimits::of(const std::string& name, const Tensor& reference, const Tensor& candidate) const {
  if (calibration_ == nullptr) return {.scale = floored_norm(reference), .distance = of_all_};
  return noise_ != nullptr ? in_lock_step(name, reference, candidate) : running_free(name, reference);
}

GradientLimit GradientLimits::running_free(const std::string& name, const Tensor& reference) const {
  const auto drift_in = [&](const std::map<std::string, Drift>& drifts) {
    const Drift& drift = drift_of(drifts, name);
    return reference.elements < few_elements ? drift.around(step_) : drift.until(step_);
  };
  const double factor = drift_factor(precision_);
  const double scale = floored_norm(reference);
  // Round-off in the large tensors reaches the small ones. In 16 bits that floor would hide them altogether.
  const double spill = is_low(precision_) ? 0 : least_drift(precision_) * norm_ / scale;
  const double distance = std::max(of_all_, factor * std::max(drift_in(calibration_->gradients), spill));
  const double own_drift = drift_in(calibration_->own_gradients);
  const double noise = own_drift * reference.norm;

  // A gradient that is small, but the same in both runs of the reference, is no noise.
  const double own_distance = std::max({of_all_, factor * own_drift, small_tensor_tolerance});
  if (own_drift > 0 && own_distance < 1 && own_distance * reference.norm < distance * scale)
    return {.scale = reference.norm, .distance = own_distance, .noise = noise};
  return {.scale = scale, .distance = distance, .noise = noise};
}

GradientLimit GradientLimits::in_lock_step(const std::string& name, const Tensor& reference,
                                           const Tensor& candidate) const {
  const StepNoise::OfTensor& twin = noise_->of(name);
  const double factor = drift_factor(precision_);
  const double noise = reference.elements < few_elements ? twin.gradient.largest(step_) : twin.gradient.typical(step_);
  const double floor = floored_norm(reference);
  const double spill = is_low(precision_) ? 0 : factor * least_drift(precision_) * norm_;
  const double with_floors = std::max({factor * noise, of_all_ * floor, spill});
  if (noise == 0 || factor * noise >= reference.norm)
    return {.scale = floor, .distance = with_floors / floor, .noise = noise};

  const double norm = reference.norm;
  const bool small = norm < floor;
  const double unsure = std::min(with_floors / norm, small_tensor_tolerance);
  // A small gradient may underflow in fp16, and each layout at another point.
  const double least = small && precision_ == Precision::fp16 ? unsure : std::min(spill / norm, unsure);
  const double distance = std::max({factor * noise / norm, of_all_, least});

  // Noise that the twin lacks shows as a turn, and stretches the gradient by less than that.
  const double along = candidate.sketch.dot(reference.sketch) / reference.sketch.dot(reference.sketch);
  const double turn = candidate.sketch.plus(reference.sketch, -along).norm() / norm;
  // A kernel that sums a short gradient over all rows in 16 bits has a bias, which is as much a stretch as a turn.
  const double biased = is_low(reference.dtype) && reference.elements < 1024 ? noise : 0;
  const double stretch = reference.elements < few_elements ? noise : std::max(twin.length.largest(step_), biased) / 2;
  return {.scale = norm,
          .distance = distance,
          .length = std::max({least_stretch(precision_), factor * stretch / norm, turn, least}),
          .noise = noise};
}

}  // namespace gradgate
