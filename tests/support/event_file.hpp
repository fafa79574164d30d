#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>

/// Writes the records of a TensorBoard event file, with no code of the reader's.
namespace gradgate::testing {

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
