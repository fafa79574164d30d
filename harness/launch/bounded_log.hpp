#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/files.hpp"
#include "launch/channel.hpp"
#include "logs/line_sieve.hpp"

namespace gradgate {

/// A log file that a subject cannot grow without limit. Past the limit it keeps the lines that may hold a metric, and
/// the very end.
class BoundedLog {
 public:
  BoundedLog(const fs::path& path, LogOptions options);

  void write(std::string_view bytes);
  void finish();

  /// Why the log is incomplete, such as a full disk; empty if it is not.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  void append(std::string_view bytes);
  void sift(std::string_view line);

  fs::path path_;
  Descriptor file_;
  std::size_t written_ = 0;
  LogOptions options_;
  std::optional<LineSieve> sieve_;  ///< Once the limit is passed.
  std::string line_;
  std::string tail_;
  std::string problem_;
};

}  // namespace gradgate
