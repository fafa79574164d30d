#pragma once

#include <string>
#include <vector>

#include "model/report.hpp"

namespace gradgate {

/// The arguments of `gradgate compare`, as typed.
struct CompareRequest {
  std::vector<std::string> runs;  ///< The references, then the candidate.
  std::string out;
  std::string precision;
  std::vector<std::string> thresholds;
  std::vector<std::string> require;
  std::vector<std::string> metrics;
  std::string pattern;
  std::string steps;
  int smooth = 1;
};

/// Judges finished runs, as a report of one cell. Throws InputError.
Report compare_runs(const CompareRequest& request);

}  // namespace gradgate
