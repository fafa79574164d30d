#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.hpp"

namespace gradgate {

struct Point {
  std::int64_t step = 0;
  double value = 0;
  float rounding = 0;       ///< How far the true value may lie from the printed one.
  std::int32_t window = 1;  ///< The value is a mean over this many steps, ending at `step`.
};

struct Series {
  std::string logged_as;
  std::vector<Point> points;  ///< By increasing step, each step once.
};

/// The scalars of one run, whatever format they came in.
struct Log {
  std::string format;
  std::map<std::string, Series> series;  ///< By metric name.
  std::vector<std::string> notes;        ///< What reading did, such as dropping steps repeated after a resume.
  std::vector<std::string> warnings;
  std::vector<std::string> names;         ///< The first of the names that it has numbers for, metrics or not.
  bool by_trainer = false;                ///< Written by the Transformers Trainer.
  bool counts_from_one = false;           ///< The format says so; otherwise the steps must tell.
  bool counts_lines = false;              ///< It prints no steps, and a line may stand for several.
  double epochs_per_step = 0;             ///< If it logs epochs. Tells how many steps another log's line stands for.
  std::optional<std::int64_t> steps_run;  ///< If it says so apart from its rows.
};

struct LogOptions {
  std::string pattern;                                      ///< A user's regular expression for console lines.
  std::map<std::string, std::vector<std::string>> metrics;  ///< Metric to the names it may have in the log.
};

/// Reads a file or a folder, telling the format from the content. A log without metrics has no series.
/// Throws InputError for a missing, damaged or ambiguous one.
Log read_log(const fs::path& path, const LogOptions& options = {});

/// Reads what a training printed. Unlike `read_log` it takes any bytes, and passes over what it does not know.
Log read_console(const fs::path& path, const LogOptions& options = {});

/// The best log of a known format at or below `folder`, if there is one. Traces, console output and the state of a
/// checkpoint before the last step do not count. Where several runs lie there, it is `folder`, for `read_log` to
/// refuse.
std::optional<fs::path> find_known_log(const fs::path& folder, const LogOptions& options = {});

}  // namespace gradgate
