#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <sstream>

#include "common/error.hpp"
#include "trace/log.hpp"
#include "trace/readers.hpp"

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

template <typename Value>
std::string bytes_of(Value value) {
  std::string bytes(sizeof value, '\0');
  std::memcpy(bytes.data(), &value, sizeof value);
  return bytes;
}

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string wire_field(int number, const std::string& content) {
  return varint(number << 3 | 2) + varint(content.size()) + content;
}

inline std::string event_record(const std::string& payload) {
  const auto checksum = [](const std::string& bytes) {
    std::uint32_t crc = ~0U;
    for (const unsigned char byte : bytes) {
      crc ^= byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0x82F63B78U : 0);
    }
    return bytes_of(std::rotr(~crc, 15) + 0xA282EAD8U);
  };
  const auto length = bytes_of<std::uint64_t>(payload.size());
  return length + checksum(length) + payload + checksum(payload);
}

/// A TensorBoard record with one tagged value, given as its encoded field.
inline std::string event_with(std::int64_t step, const std::string& tag, const std::string& value) {
  return event_record((step == 0 ? "" : "\x10" + varint(step)) +
                      wire_field(5, wire_field(1, wire_field(1, tag) + value)));
}

inline std::string event(std::int64_t step, const std::string& tag, float value) {
  return event_with(step, tag, "\x15" + bytes_of(value));
}

}  // namespace gradgate::testing
