#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "judge/evidence.hpp"
#include "model/report.hpp"

namespace gradgate {

/// Something that keeps a comparison from reaching a verdict.
struct Obstacle {
  Pattern pattern = Pattern::none;
  std::string reason;  ///< With the remedy.
};

struct Judgement {
  Verdict verdict = Verdict::inconclusive;
  Precision precision = Precision::fp32;
  std::map<std::string, MetricReport> metrics;
  std::optional<Divergence> first_divergence;
  std::map<std::string, std::vector<std::string>> bad_tensors;  ///< By metric, at its first bad step; worst first.
  std::map<std::int64_t, double> gradient_tolerance;            ///< By step: relative, for all gradients as one vector.
  std::optional<std::int64_t> first_missing_step;               ///< Where one run ends before the other.
  std::string missing_steps;                                    ///< The same in words.
  std::vector<Obstacle> obstacles;                              ///< The first one explains an inconclusive verdict.
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

  /// Whether this metric is beyond its threshold at the first divergence.
  [[nodiscard]] bool diverges_first(const std::string& metric) const;

  /// Candidate / reference, if the metric has both at this step.
  [[nodiscard]] std::optional<double> ratio(const std::string& metric, std::int64_t step) const;
};

/// The name in `first_divergence` when it is the number of steps that differs.
inline constexpr const char* step_count_metric = "steps";

Judgement judge(const Evidence& evidence, const Criteria& criteria);

}  // namespace gradgate
