#pragma once

#include <cstdint>

#include "common/files.hpp"

/// What this process may use of the machine. `root` is where /proc and /sys are.
namespace gradgate {

/// By its affinity, and by the quota of its cgroup and of each one above that, in either version of cgroups.
int usable_cores(const fs::path& root = "/");

/// The bytes that are free, on the machine and under the limits of those cgroups.
std::uintmax_t usable_memory(const fs::path& root = "/");

}  // namespace gradgate
