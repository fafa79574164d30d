#pragma once

#include "common/files.hpp"
#include "model/trace.hpp"

namespace gradgate {

/// Whether `path` is a trace's folder or one of its files.
bool is_trace(const fs::path& path);

/// Reads a trace, finished or not. A folder without one gives an empty trace. Throws InputError for a damaged one.
Trace read_trace(const fs::path& path);

}  // namespace gradgate
