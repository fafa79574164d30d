#include "judge/defaults.hpp"

#include <algorithm>
#include <array>

namespace gradgate {

double default_threshold(const std::string& metric, Precision precision) {
  const auto by_precision = [&](double fp64, double fp32, double half, double bf16) {
    return std::array{fp64, fp32, half, half, bf16}[static_cast<std::size_t>(precision)];
  };
  if (metric == metric::tokens_seen) return 0;
  if (metric == metric::learning_rate) return 1e-6;  // Some frameworks hold it in fp32.
  if (metric == metric::grad_norm) return by_precision(1e-10, 1e-4, 5e-3, 1e-2);
  if (metric == metric::gradients) return by_precision(1e-10, 1e-4, 2e-2, 1e-1);
  if (metric == metric::parameters) return by_precision(1e-8, 1e-2, 2e-1, 4e-1);
  return by_precision(1e-10, 1e-5, 1e-4, 2e-4);
}

double drift_factor(Precision precision) { return is_low(precision) ? 4 : 30; }

double least_drift(Precision precision) { return std::max(round_off(precision), 1e-15); }

}  // namespace gradgate
