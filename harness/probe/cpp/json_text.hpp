#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

/// Just enough to write JSON. The recorder is compiled in its user's build, where it can count on no library but
/// LibTorch.
namespace gradgate::json_text {

inline std::string encode_text(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string out = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < 0x20) {
      out.append("\\u00").append({hex[c >> 4], hex[c & 15]});
      continue;
    }
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  return out + '"';
}

template <typename Number>
std::string encode_number(Number number) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (std::isnan(number)) return encode_text("nan");
    if (std::isinf(number)) return encode_text(number > 0 ? "inf" : "-inf");
  }
  std::array<char, 32> digits{};  // `to_chars` ignores the locale, and its result reads back exactly.
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

/// A number, a string, or a list of either.
template <typename Value>
std::string encode(const Value& value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return encode_number(value);
  } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
    return encode_text(value);
  } else {
    std::string out = "[";
    for (const auto& item : value) out.append(out.size() > 1 ? "," : "").append(encode(item));
    return out + ']';
  }
}

class Object {
 public:
  Object& add_json(std::string_view key, std::string_view json) {
    fields_.append(fields_.empty() ? "" : ",").append(encode(key)).append(":").append(json);
    return *this;
  }
  template <typename Value>
  Object& add(std::string_view key, const Value& value) {
    return add_json(key, encode(value));
  }
  [[nodiscard]] std::string text() const { return '{' + fields_ + '}'; }

 private:
  std::string fields_;
};

inline std::string base64(const std::vector<unsigned char>& bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string out((bytes.size() + 2) / 3 * 4, '=');
  for (std::size_t i = 0; i < bytes.size(); i += 3) {
    const std::size_t left = bytes.size() - i;
    const unsigned group = bytes[i] << 16 | (left > 1 ? bytes[i + 1] << 8 : 0) | (left > 2 ? bytes[i + 2] : 0);
    for (std::size_t d = 0; d < 4 && d <= left; ++d) out[i / 3 * 4 + d] = digits[(group >> (18 - 6 * d)) & 63];
  }
  return out;
}

}  // namespace gradgate::json_text
