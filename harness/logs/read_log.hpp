#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.hpp"
#include "model/log.hpp"

namespace gradgate {

struct LogOptions {
  std::string pattern;                                      ///< A user's regular expression for console lines.
  std::map<std::string, std::vector<std::string>> metrics;  ///< Metric to the names it may have in the log.
};

/// Reads a file or a folder, telling the format from the content. A log without metrics has no series.
/// `mlflow.db#RUN` names a run of a database. Throws InputError for a missing, damaged or ambiguous one.
Log read_log(const fs::path& path, const LogOptions& options = {});

/// Reads what a training printed. Unlike `read_log` it takes any bytes, and passes over what it does not know.
Log read_console(const fs::path& path, const LogOptions& options = {});

/// The best log of a known format at or below `folder`, if there is one. Traces, console output and the state of a
/// checkpoint before the last step do not count. Where several runs lie there, it is `folder`, for `read_log` to
/// refuse.
std::optional<fs::path> find_known_log(const fs::path& folder, const LogOptions& options = {});

/// Adds the results that `other` has of the same run, and `log` lacks: evaluations that only the console shows, and
/// one after the last step.
void add_results(Log& log, const Log& other);

/// The same for the files below `folder` that are named for results, such as `eval_results.json`.
void add_result_files(Log& log, const fs::path& folder, const LogOptions& options = {});

}  // namespace gradgate
