#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/probe_settings.hpp"
#include "model/trace.hpp"

namespace gradgate {

/// A step whose operators both runs have recorded.
struct FollowedStep {
  const Trace& reference;
  const Trace& candidate;
  std::int64_t step = 0;
  Precision precision = Precision::fp32;
  double tolerance = 0;            ///< What round-off explains, relative to all gradients.
  bool in_update = false;          ///< Its gradients are right.
  std::vector<std::string> wrong;  ///< The gradients, or else the weights.
  std::optional<double> factor;    ///< One that all gradients have.
  int rows_in_all = 0;             ///< Of the step, if the gate has given every micro-batch the same rows.
};

/// The line, and the results to look at there.
struct Lead {
  Source source;
  Visit candidate;
  std::optional<Visit> reference;
};

/// Follows the wrong tensors back to the first operator that differs.
std::optional<Lead> follow(const FollowedStep& step);

}  // namespace gradgate
