#pragma once

#include <vector>

#include "judge/evidence.hpp"

namespace gradgate {

/// The log of `run`, one of `all`, set right by what their traces show. A log may count batches, rows or epochs where
/// a trace counts updates: its results then keep only their order, and its training's numbers are not judged as such.
Log log_beside_trace(const Run& run, const std::vector<const Run*>& all);

}  // namespace gradgate
