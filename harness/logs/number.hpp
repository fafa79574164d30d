#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace gradgate::logs {

/// A value, and how it was written.
struct Number {
  double value = 0;
  int decimals = 0;         ///< The place of its last digit: 2 for 1.25, 6 for 1.25e-4.
  int digits = 0;           ///< Significant ones.
  bool padded = false;      ///< It ends in a zero that only a fixed format prints.
  int exponent_length = 0;  ///< With its sign; 0 if it has none.
  bool single = false;      ///< It was stored as a 32-bit float.
};

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_letter(char letter) { return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'; }

/// The whole of `text` as a number with a decimal point, or as NaN or infinity in any spelling.
std::optional<Number> parse_number(std::string_view text);

/// The same with a decimal comma.
std::optional<Number> parse_comma_number(std::string_view text);

/// A whole number in groups of three digits, such as 12,000 or 12.000.
std::optional<Number> parse_grouped_number(std::string_view text);

/// A binary value, with the digits of the shortest decimal that gives it: they show if it was rounded before.
Number stored_number(float value);
Number stored_number(double value);

/// Whether it is a whole number within the limit of steps.
bool is_step(double value);

/// Words that stand for a value that was not logged, such as `null` and `N/A`.
bool means_absent(std::string_view text);

/// What a series' values show of the format that printed them. One value cannot: 5.55 may be 5.5500.
class Digits {
 public:
  void see(const Number& number);

  /// What the format is known to keep.
  void keeps_decimals(int decimals) { least_decimals_ = decimals; }
  void keeps_digits(int digits) { known_digits_ = digits; }

  /// How far the true value may lie from `value`. A `chosen` one, such as a learning rate, is short by itself, so its
  /// shortness shows no rounding.
  [[nodiscard]] float rounding(double value, bool chosen) const;

  /// Whether the last value in a file without a final line end has surely, or perhaps, lost digits.
  [[nodiscard]] bool surely_cut(const Number& last, bool chosen) const;
  [[nodiscard]] bool perhaps_cut(const Number& last, bool chosen) const;

  /// No more values can change the outcome.
  [[nodiscard]] bool full_single() const { return single_ && most_digits_ >= 8; }

 private:
  std::int64_t count_ = 0;
  int most_decimals_ = std::numeric_limits<int>::min();
  int fewest_decimals_ = std::numeric_limits<int>::max();
  int most_digits_ = 0;
  int least_decimals_ = 0;
  int known_digits_ = 0;
  bool padded_ = false;
  int shortest_exponent_ = std::numeric_limits<int>::max();
  bool single_ = false;
};

}  // namespace gradgate::logs
