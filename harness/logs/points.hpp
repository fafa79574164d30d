#pragma once

#include <cstdint>
#include <vector>

#include "model/log.hpp"

namespace gradgate::logs {

/// Marks each value as the mean since the one before it. A hole does not widen a window.
void mark_windows(std::vector<Point>& points);

/// Orders points as they were logged into each step once, and says in `log` what that took. `from_ranks`: several
/// processes are known to have logged them.
void settle_repeats(Series& series, bool from_ranks, Log& log);

}  // namespace gradgate::logs
