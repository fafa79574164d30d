#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "judge/evidence/allowance.hpp"
#include "judge/roundoff/calibration.hpp"
#include "judge/roundoff/scatter.hpp"

namespace gradgate {

/// What round-off explains in one tensor's gradient at one step.
struct GradientLimit {
  double scale = 0;    ///< What the others are relative to: the tensor's norm, unless that is mostly round-off.
  Allowance distance;  ///< Between the two tensors.
  std::optional<Allowance> length;  ///< Between their norms. Round-off turns a gradient, and hardly stretches it.
  double drift = 0;                 ///< The absolute distance that calibration saw.
};

/// The `auto` thresholds of the gradients at one step: see docs/reference/thresholds.md.
class GradientLimits {
 public:
  GradientLimits(const Evidence& evidence, Precision precision, std::int64_t step);

  /// Relative, for all gradients as one vector.
  [[nodiscard]] Allowance of_all() const { return of_all_; }
  [[nodiscard]] GradientLimit of(const std::string& name, const Tensor& reference, const Tensor& candidate) const;

 private:
  [[nodiscard]] GradientLimit running_free(const std::string& name, const Tensor& reference) const;
  [[nodiscard]] GradientLimit in_lock_step(const std::string& name, const Tensor& reference,
                                           const Tensor& candidate) const;
  [[nodiscard]] double floored_norm(const Tensor& reference) const;

  const Calibration* calibration_;
  const StepScatter* scatter_;
  Precision precision_;
  std::int64_t step_;
  double norm_;
  Allowance of_all_;
};

}  // namespace gradgate
