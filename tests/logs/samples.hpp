#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <sstream>

#include "common/error.hpp"
#include "logs/read_log.hpp"
#include "logs/readers.hpp"
#include "support/event_file.hpp"

/// Helpers that the tests of the log readers share.
namespace gradgate::testing {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

inline Log read_text(const std::string& text, const LogOptions& options = {}, const std::string& name = "log") {
  std::istringstream stream(text);
  return logs::read_log_stream(stream, name, options);
}

/// The message that reading is refused with; empty if it is not.
inline std::string refusal(const std::string& text, const LogOptions& options = {}) {
  try {
    read_text(text, options);
  } catch (const InputError& error) {
    return error.what();
  }
  return {};
}

/// A series as `step=value …`.
inline std::string shown(const Log& log, const std::string& metric = "loss") {
  if (!log.series.contains(metric)) return "none";
  std::string text;
  for (const Point& point : log.series.at(metric).points) {
    text += fmt::format("{}{}={:.7g}", text.empty() ? "" : " ", point.step, point.value);
  }
  return text;
}

inline const Point& point_of(const Log& log, std::size_t index, const std::string& metric = "loss") {
  return log.series.at(metric).points.at(index);
}

inline std::string utf16(const std::string& ascii, bool little, bool mark = true) {
  std::string text = !mark ? "" : little ? "\xFF\xFE" : "\xFE\xFF";
  for (const char letter : ascii) text += little ? std::string{letter, '\0'} : std::string{'\0', letter};
  return text;
}

}  // namespace gradgate::testing
