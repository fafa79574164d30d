#pragma once

#include <cstdint>
#include <vector>

#include "common/files.hpp"

namespace gradgate::logs {

/// Where a folder may hold a log, from the most exact and complete to the least.
enum class LogKind : std::uint8_t {
  trainer_state,
  events,
  named_table,
  mlflow,
  checkpoint,
  other_table,
  database,
  console
};

struct FoundLog {
  LogKind kind;
  fs::path path;  ///< A folder for `events` and `mlflow`.
};

/// What may be logs at or below `folder`, by kind and then by path. Of a run's checkpoints only the last is among them,
/// and of its ranks' folders only the first. Throws InputError for too large a folder.
std::vector<FoundLog> find_logs(const fs::path& folder);

/// The files of an `events` or `mlflow` folder, in the order they were written.
std::vector<fs::path> files_of(const FoundLog& log);

}  // namespace gradgate::logs
