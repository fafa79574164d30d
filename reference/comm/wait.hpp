#pragma once

#include <functional>

#include "comm/backend.hpp"

namespace gradgate::builtin {

/// Polls `done`, with ever longer sleeps: a waiting rank leaves its core to the others, and a hung one is seen to be
/// idle. Throws after `timeout`.
void wait_until(const std::function<bool()>& done, Seconds timeout);

/// The processor time of this process so far, less what it spent in `wait_until`.
double working_cpu_seconds();

}  // namespace gradgate::builtin
