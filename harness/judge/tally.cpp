#include "judge/tally.hpp"

#include <algorithm>
#include <cmath>

namespace gradgate {

std::optional<double> ratio_at(const MetricReport& metric, std::int64_t step) {
  const auto index = static_cast<std::size_t>(std::ranges::find(metric.steps, step) - metric.steps.begin());
  if (index == metric.steps.size()) return std::nullopt;
  const double ratio = metric.candidate[index] / metric.reference[index];
  return std::isfinite(ratio) ? std::optional(ratio) : std::nullopt;
}

double share_used(double error, double threshold) {
  constexpr double most = 1e15;
  if (error == 0) return 0;
  return std::isfinite(error) && threshold > 0 ? std::min(error / threshold, most) : most;
}

Tally::Tally(ThresholdSource threshold_source, std::size_t steps) : stride_(steps / 256 + 1) {
  report_.threshold_source = threshold_source;
}

bool Tally::add(const Entry& entry) {
  const double used = share_used(entry.error, entry.threshold);
  const bool first_bad = used > 1 && !report_.first_bad_step;
  if (first_bad) {
    report_.first_bad_step = entry.step;
    report_.status = Status::mismatch;
    if (report_.steps_compared > 0) kept_[last_.step] = last_;
  }
  if (!std::isfinite(entry.candidate)) report_.status = Status::nonfinite;
  if (report_.steps_compared == 0 || used > report_.threshold_used) {
    report_.threshold_used = used;
    worst_ = entry;
  }
  if (std::isfinite(entry.error)) report_.max_relative_error = std::max(report_.max_relative_error, entry.error);
  if (first_bad || static_cast<std::size_t>(report_.steps_compared) % stride_ == 0) kept_[entry.step] = entry;
  ++report_.steps_compared;
  last_ = entry;
  return first_bad;
}

MetricReport Tally::finish() {
  if (report_.steps_compared == 0) {
    report_.status = Status::unjudged;
    return std::move(report_);
  }
  kept_[worst_.step] = worst_;
  kept_[last_.step] = last_;
  report_.threshold = worst_.threshold;
  for (const auto& [step, entry] : kept_) {
    report_.steps.push_back(step);
    report_.reference.push_back(entry.reference);
    report_.candidate.push_back(entry.candidate);
    report_.errors.push_back(entry.error);
    report_.thresholds.push_back(entry.threshold);
  }
  return std::move(report_);
}

}  // namespace gradgate
