#pragma once

#include <vector>

#include "common/files.hpp"
#include "model/trace.hpp"

/// A training that resumes is started several times, and each start has trace files of its own.
namespace gradgate {

/// Which start a rank's file belongs to, from 1.
int start_of(const fs::path& file);

/// The one trace of the whole training. A start that went back to an earlier step replaces what came after that.
Trace join_starts(std::vector<Trace> starts);

/// Moves the files of the trace in `from` to the one in `to`, as its next starts.
void append_starts(const fs::path& from, const fs::path& to);

}  // namespace gradgate
