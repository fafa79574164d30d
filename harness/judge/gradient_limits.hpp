#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "judge/evidence.hpp"

namespace gradgate {

/// What round-off explains in one tensor's gradient at one step.
struct GradientLimit {
  double scale = 0;              ///< What the others are relative to: the tensor's norm, unless that is mostly noise.
  double distance = 0;           ///< Between the two tensors.
  std::optional<double> length;  ///< Between their norms. Noise turns a gradient, and hardly stretches it.
  double noise = 0;              ///< The absolute distance that calibration saw.
};

/// The `auto` thresholds of the gradients at one step: see docs/thresholds.md.
class GradientLimits {
 public:
  GradientLimits(const Evidence& evidence, Precision precision, std::int64_t step);

  /// Relative, for all gradients as one vector.
  [[nodiscard]] double of_all() const { return of_all_; }
  [[nodiscard]] GradientLimit of(const std::string& name, const Tensor& reference, const Tensor& candidate) const;

 private:
  [[nodiscard]] GradientLimit running_free(const std::string& name, const Tensor& reference) const;
  [[nodiscard]] GradientLimit in_lock_step(const std::string& name, const Tensor& reference,
                                           const Tensor& candidate) const;
  [[nodiscard]] double floored_norm(const Tensor& reference) const;

  const Calibration* calibration_;
  const StepNoise* noise_;
  Precision precision_;
  std::int64_t step_;
  double norm_;
  double of_all_;
};

}  // namespace gradgate
