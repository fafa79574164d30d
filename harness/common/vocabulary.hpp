#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

/// The words that scenarios, traces and reports have in common.
namespace gradgate {

enum class Verdict : std::uint8_t { pass, mismatch, nonfinite, hang, crash, inconclusive, skipped };
inline constexpr std::array<std::string_view, 7> verdict_names{"pass",  "mismatch",     "nonfinite", "hang",
                                                               "crash", "inconclusive", "skipped"};

/// The type a training computes in, from the finest to the coarsest.
enum class Precision : std::uint8_t { fp64, fp32, tf32, fp16, bf16 };
inline constexpr std::array<std::string_view, 5> precision_names{"fp64", "fp32", "tf32", "fp16", "bf16"};

namespace metric {
inline constexpr const char* loss = "loss";
inline constexpr const char* grad_norm = "grad_norm";
inline constexpr const char* learning_rate = "learning_rate";
inline constexpr const char* tokens_seen = "tokens_seen";
inline constexpr const char* eval_loss = "eval_loss";
inline constexpr const char* gradients = "gradients";
inline constexpr const char* parameters = "parameters";
inline constexpr const char* replicas = "replicas";
inline constexpr const char* samples = "samples";
inline constexpr std::array<std::string_view, 9> names{loss,      grad_norm,  learning_rate, tokens_seen, eval_loss,
                                                       gradients, parameters, replicas,      samples};
}  // namespace metric

/// What a user set for one metric.
struct Threshold {
  enum class Kind : std::uint8_t { automatic, fixed, off };
  Kind kind = Kind::automatic;
  double value = 0;  ///< The relative error allowed, when fixed.
};

template <typename Enum, std::size_t Count>
constexpr std::optional<Enum> parse_name(const std::array<std::string_view, Count>& names, std::string_view text) {
  for (std::size_t i = 0; i < Count; ++i) {
    if (names[i] == text) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

constexpr std::string_view name_of(Verdict verdict) { return verdict_names[static_cast<std::size_t>(verdict)]; }
constexpr std::string_view name_of(Precision precision) { return precision_names[static_cast<std::size_t>(precision)]; }
constexpr auto parse_verdict(std::string_view text) { return parse_name<Verdict>(verdict_names, text); }
constexpr auto parse_precision(std::string_view text) { return parse_name<Precision>(precision_names, text); }

/// One unit of round-off: the largest relative error of rounding a real number to this type.
constexpr double round_off(Precision precision) {
  return std::array{0x1p-53, 0x1p-24, 0x1p-11, 0x1p-11, 0x1p-8}[static_cast<std::size_t>(precision)];
}

}  // namespace gradgate
