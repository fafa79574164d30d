#pragma once

#include <filesystem>
#include <string>

#include "comm/world.hpp"
#include "options/options.hpp"

namespace gradgate::builtin {

/// One training, as docs/warm-start.md describes it.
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
