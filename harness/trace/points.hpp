#pragma once

#include <cstdint>
#include <vector>

#include "trace/log.hpp"

namespace gradgate::logs {

/// The commonest distance between steps; 0 for fewer than two. An extra point at the first step does not count.
std::int64_t usual_interval(const std::vector<Point>& points);

/// Marks each value as the mean since the one before it. A hole does not widen a window.
void mark_windows(std::vector<Point>& points);

/// Orders points as they were logged into each step once, and says in `log` what that took. `from_ranks`: several
/// processes are known to have logged them.
void settle_repeats(Series& series, bool from_ranks, Log& log);

}  // namespace gradgate::logs
