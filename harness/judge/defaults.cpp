#include "judge/defaults.hpp"

#include <algorithm>
#include <array>

#include "model/metrics.hpp"

namespace gradgate {

double default_threshold(const std::string& metric, Precision precision) {
  const auto [fp64, fp32, half, bf16] = metric::define(metric).defaults;
  return std::array{fp64, fp32, half, half, bf16}[static_cast<std::size_t>(precision)];
}

double drift_factor(Precision precision) { return is_low(precision) ? 4 : 30; }

double least_drift(Precision precision) { return std::max(round_off(precision), 1e-15); }

}  // namespace gradgate
