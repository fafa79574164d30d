#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "model/report.hpp"

namespace gradgate {

/// Candidate / reference, if the report has both at this step.
std::optional<double> ratio_at(const MetricReport& metric, std::int64_t step);

/// Error / threshold. Finite, and above 1 for an error that is not a number.
double share_used(double error, double threshold);

/// Gathers a metric's steps into its report. A long run is thinned, keeping its first bad step and its worst.
class Tally {
 public:
  struct Entry {
    std::int64_t step = 0;
    double reference = 0;
    double candidate = 0;
    double error = 0;
    double threshold = 0;
  };

  Tally(ThresholdSource threshold_source, std::size_t steps);

  /// Returns whether the entry is the first beyond its threshold.
  bool add(const Entry& entry);
  MetricReport finish();

 private:
  MetricReport report_{.status = Status::pass};
  std::size_t stride_;
  std::map<std::int64_t, Entry> kept_;
  Entry worst_;
  Entry last_;
};

}  // namespace gradgate
