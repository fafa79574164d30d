#pragma once

#include <filesystem>
#include <string>

#include "comm/world.hpp"
#include "options/options.hpp"

namespace gradgate::builtin {

/// One training, from `{"params": {…}, "trace": DIR, "logs": DIR, "out": DIR, "nudge": 0, "nudge_seed": 0}`, with a
/// folder under `keep_weights` or `take_weights` in lock-step. Cold, it is in a file. Warm, each rank connects to the
/// socket after `--serve`, sends `{"rank": R, "pid": P}`, reads a job as one line, and answers `{"done": true}`.
struct Job {
  Options options;
  std::optional<std::string> skip_reason;
  Recorder::Settings recording;
  std::filesystem::path logs;  ///< Empty: keep the standard outputs.
  std::filesystem::path out;
};

/// Runs this rank's part of a job. A failure is recorded, and ends the process with status 1.
void run_job(const Job& job, const World& world);

}  // namespace gradgate::builtin
