#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

/// The words that scenarios, traces and reports have in common.
namespace gradgate {

enum class Verdict : std::uint8_t { pass, mismatch, nonfinite, hang, crash, inconclusive, skipped };
inline constexpr std::array<std::string_view, 7> verdict_names{"pass",  "mismatch",     "nonfinite", "hang",
                                                               "crash", "inconclusive", "skipped"};

/// The type a training computes in, from the finest to the coarsest.
enum class Precision : std::uint8_t { fp64, fp32, tf32, fp16, bf16 };
inline constexpr std::array<std::string_view, 5> precision_names{"fp64", "fp32", "tf32", "fp16", "bf16"};

/// What a user set for one metric.
struct Threshold {
  enum class Kind : std::uint8_t { automatic, fixed, off };
  Kind kind = Kind::automatic;
  double value = 0;  ///< The relative error allowed, when fixed.
};

constexpr const auto& names_of(Verdict) { return verdict_names; }
constexpr const auto& names_of(Precision) { return precision_names; }

/// An enum that files spell out. It has an overload of `names_of`, which lists its words in order.
template <typename Enum>
concept NamedEnum = std::is_enum_v<Enum> && requires(Enum value) { names_of(value); };

template <NamedEnum Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value)[static_cast<std::size_t>(value)];
}

template <NamedEnum Enum>
constexpr std::optional<Enum> parse_enum(std::string_view text) {
  const auto& names = names_of(Enum{});
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == text) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

/// One unit of round-off: the largest relative error of rounding a real number to this type.
constexpr double round_off(Precision precision) {
  return std::array{0x1p-53, 0x1p-24, 0x1p-11, 0x1p-11, 0x1p-8}[static_cast<std::size_t>(precision)];
}

}  // namespace gradgate
