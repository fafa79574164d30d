#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "judge/align.hpp"
#include "model/log.hpp"
#include "model/outcome.hpp"
#include "model/trace.hpp"
#include "model/vocabulary.hpp"

namespace gradgate {

/// All that is known of one training. A stored log has no trace, and the default outcome.
struct Run {
  Log log;  ///< What it logged by itself.
  Trace trace;
  Outcome outcome;
  std::string unreadable;  ///< Why its log or trace could not be read.
};

struct Calibration;

struct Evidence {
  std::vector<const Run*> references;  ///< At least one. Several give a band for the scalars.
  const Run* candidate = nullptr;
  const Calibration* calibration = nullptr;

  [[nodiscard]] const Run& reference() const { return *references.front(); }
};

/// What the user asked of the comparison.
struct Criteria {
  std::map<std::string, Threshold> thresholds;
  std::vector<std::string> require;    ///< Empty: the default.
  std::optional<Precision> precision;  ///< Else what the traces tell, else fp32.
  AlignOptions steps;
  bool both_probed = false;  ///< Both runs were asked for a trace, so one that lacks it cannot pass.
  bool split = true;         ///< False if the candidate is a second run of its reference.
  int world_size = 0;        ///< The processes that the candidate was given; 0 if unknown.
  int data_parallel = 0;
  std::optional<std::int64_t> steps_due;

  [[nodiscard]] Threshold threshold(const std::string& metric) const {
    const auto found = thresholds.find(metric);
    return found == thresholds.end() ? Threshold{} : found->second;
  }
  [[nodiscard]] bool is_off(const std::string& metric) const { return threshold(metric).kind == Threshold::Kind::off; }
};

}  // namespace gradgate
