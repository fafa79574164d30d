#include "model/sketch.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace gradgate {
namespace {

constexpr std::uint8_t not_base64 = 64;

constexpr auto base64_digits = [] {
  constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<std::uint8_t, 256> digits{};
  digits.fill(not_base64);
  for (std::size_t i = 0; i < alphabet.size(); ++i) digits[static_cast<std::uint8_t>(alphabet[i])] = i;
  return digits;
}();

}  // namespace

Sketch Sketch::plus(const Sketch& other, double factor) const {
  Sketch sum;
  for (std::size_t i = 0; i < values.size(); ++i) sum.values[i] = values[i] + factor * other.values[i];
  return sum;
}

double Sketch::dot(const Sketch& other) const {
  double sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) sum += values[i] * other.values[i];
  return sum / static_cast<double>(values.size());
}

double Sketch::norm() const { return std::sqrt(dot(*this)); }

std::optional<Sketch> Sketch::from_base64(std::string_view text) {
  static_assert(std::endian::native == std::endian::little);
  if (text.size() != base64_size || !text.ends_with("==")) return std::nullopt;
  std::array<std::uint8_t, base64_size / 4 * 3> bytes{};
  std::uint32_t seen = 0;
  for (std::size_t group = 0; group < base64_size / 4; ++group) {
    std::uint32_t bits = 0;
    for (std::size_t i = 4 * group; i < 4 * group + 4; ++i) {
      const std::uint32_t digit = i < base64_size - 2 ? base64_digits[static_cast<std::uint8_t>(text[i])] : 0;
      seen |= digit;
      bits = bits << 6U | digit;
    }
    bytes[3 * group] = bits >> 16U;
    bytes[3 * group + 1] = bits >> 8U;
    bytes[3 * group + 2] = bits;
  }
  if ((seen & not_base64) != 0) return std::nullopt;
  Sketch sketch;
  std::memcpy(sketch.values.data(), bytes.data(), sizeof sketch.values);
  return sketch;
}

}  // namespace gradgate
