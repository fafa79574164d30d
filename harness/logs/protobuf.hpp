#pragma once

#include <upb/wire/reader.h>

#include <cstdint>
#include <exception>
#include <string_view>

namespace gradgate::logs {

class BadMessage : public std::exception {};

struct WireField {
  std::uint32_t number = 0;
  std::uint64_t integer = 0;  ///< Of a varint.
  std::string_view bytes;     ///< Of any other type, inside the message.
};

/// Calls `visit` for each field of a protocol buffer. With `packed`, the message is a list of varints with no tags.
template <typename Visit>
void for_each_field(std::string_view message, const Visit& visit, bool packed = false) {
  if (message.empty()) return;
  upb_EpsCopyInputStream stream{};
  const char* at = message.data();
  upb_EpsCopyInputStream_Init(&stream, &at, message.size());
  const auto advance = [&](const char* next) { at = next != nullptr ? next : throw BadMessage(); };
  while (!upb_EpsCopyInputStream_IsDone(&stream, &at)) {
    std::uint32_t tag = kUpb_WireType_Varint;
    if (!packed) advance(upb_WireReader_ReadTag(at, &tag, &stream));
    const auto type = upb_WireReader_GetWireType(tag);
    WireField field{.number = upb_WireReader_GetFieldNumber(tag)};
    if (type == kUpb_WireType_Varint) {
      advance(upb_WireReader_ReadVarint(at, &field.integer, &stream));
    } else {
      int size = type == kUpb_WireType_32Bit ? 4 : 8;
      if (type == kUpb_WireType_Delimited) {
        advance(upb_WireReader_ReadSize(at, &size, &stream));
      } else if (type != kUpb_WireType_32Bit && type != kUpb_WireType_64Bit) {
        throw BadMessage();
      }
      upb_StringView bytes{};
      advance(upb_EpsCopyInputStream_ReadStringAlwaysAlias(&stream, at, static_cast<std::size_t>(size), &bytes));
      field.bytes = {bytes.data, bytes.size};
    }
    visit(field);
  }
  if (upb_EpsCopyInputStream_IsError(&stream)) throw BadMessage();
}

}  // namespace gradgate::logs
