#pragma once

#include "common/files.hpp"

namespace gradgate {

/// LLVM's and Intel's OpenMP keep a file in /dev/shm for each process, which stays if that is killed or skips its
/// exit handlers. One that was left empty ends the next process with the same id by SIGBUS, in any program.
/// This removes those that were written `since`, and whose process is gone.
void remove_stale_openmp_files(fs::file_time_type since);

}  // namespace gradgate
