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
  std::string reason;   ///< With the remedy.
  std::string subject;  ///< Tells two obstacles of one pattern apart.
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
  std::vector<Diagnosis> proofs;         ///< Faults that need no threshold, and so come with their cause.
  bool passes_uninterrupted = false;     ///< The same layout was run without its resume, and passed.
  double widest_gradient_threshold = 0;  ///< Relative, of any tensor that is more than round-off.
  bool agrees_in_lock_step = false;      ///< Of a mismatch that only the free run shows.
  std::optional<CauseReport> cause;
  Coverage coverage;
  std::optional<Confirmation> confirmation;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

  /// Whether this metric is beyond its threshold at the first divergence.
  [[nodiscard]] bool diverges_first(const std::string& metric) const;

  /// Whether this metric was compared, and is within its threshold up to and at this step.
  [[nodiscard]] bool agrees_through(const std::string& metric, std::int64_t step) const;

  /// The proof of the first divergence, if it has one.
  [[nodiscard]] const Diagnosis* leading_proof() const;

  /// Candidate / reference, if the metric has both at this step.
  [[nodiscard]] std::optional<double> ratio(const std::string& metric, std::int64_t step) const;
};

/// The name in `first_divergence` when it is the number of steps that differs.
inline constexpr const char* step_count_metric = "steps";

/// The same when one model trains in evaluation mode.
inline constexpr const char* mode_metric = "mode";

/// The same when it is what a checkpoint gave back that differs.
inline constexpr const char* resume_metric = "resume";

/// The verdict of one look. `decide` in judge/inquiry.hpp says whether it stands.
Judgement judge(const Evidence& evidence, const Criteria& criteria);

}  // namespace gradgate
