#include "logs/number.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "common/text.hpp"
#include "logs/log_limits.hpp"

namespace gradgate::logs {
namespace {

constexpr std::size_t longest_number = 400;  // The largest double, printed with %f, fits.

std::optional<Number> parse_nonfinite(std::string_view text, double sign) {
  if (text.size() > 16) return std::nullopt;
  const std::string word = lower(text.substr(text.starts_with('.') ? 1 : 0));
  if (word == "nan" || word == "qnan" || word == "snan" || word == "nanq" ||
      (word.starts_with("nan(") && word.ends_with(')')) || word.starts_with("1.#ind") || word.starts_with("1.#qnan")) {
    return Number{.value = std::numeric_limits<double>::quiet_NaN()};
  }
  if (word == "inf" || word == "infinity" || word == "∞" || word.starts_with("1.#inf")) {
    return Number{.value = sign * std::numeric_limits<double>::infinity()};
  }
  return std::nullopt;
}

template <typename Float>
Number shortest_decimal(Float value) {
  std::array<char, 40> text{};
  const char* end = std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific).ptr;
  Number number = parse_number({text.data(), end}).value_or(Number{});
  number.value = value;
  number.exponent_length = 0;
  return number;
}

/// 10 to the power of `exponent`, from a table: it is asked for once a value.
double power_of_ten(int exponent) {
  constexpr int reach = 330;
  static const auto powers = [] {
    std::array<double, 2 * reach + 1> table{};
    for (int i = -reach; i <= reach; ++i) table[i + reach] = std::pow(10.0, i);
    return table;
  }();
  return powers[std::clamp(exponent, -reach, reach) + reach];
}

}  // namespace

std::optional<Number> parse_number(std::string_view text) {
  constexpr std::string_view minus_sign = "−";
  const bool negative = text.starts_with('-') || text.starts_with(minus_sign);
  if (negative || text.starts_with('+')) text.remove_prefix(text.starts_with(minus_sign) ? minus_sign.size() : 1);
  if (text.empty() || text.size() > longest_number) return std::nullopt;
  const double sign = negative ? -1 : 1;

  Number number;
  bool point = false;
  std::size_t end = 0;
  for (; end < text.size(); ++end) {
    if (text[end] == '.' && !point) {
      point = true;
    } else if (is_digit(text[end])) {
      number.digits += number.digits > 0 || text[end] != '0' ? 1 : 0;
      number.decimals += point ? 1 : 0;
    } else {
      break;
    }
  }
  if (end == (point ? 1U : 0U)) return parse_nonfinite(text, sign);
  number.padded = number.decimals >= 2 && text[end - 1] == '0';
  int exponent = 0;
  if (end < text.size()) {
    if (text[end] != 'e' && text[end] != 'E') return parse_nonfinite(text, sign);
    const auto power = text.substr(end + (text.substr(end + 1).starts_with('+') ? 2 : 1));
    if (power.size() > 5 || std::from_chars(power.begin(), power.end(), exponent).ec != std::errc())
      return std::nullopt;
    number.exponent_length = static_cast<int>(text.size() - end - 1);
    number.decimals -= exponent;
  }
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number.value);
  if (stop != text.end()) return std::nullopt;
  if (error != std::errc()) number.value = number.digits > number.decimals ? HUGE_VAL : 0;
  number.value *= sign;
  return number;
}

std::optional<Number> parse_comma_number(std::string_view text) {
  if (!contains(text, ",") || text.size() > longest_number) return std::nullopt;
  std::string pointed(text);
  pointed[pointed.find(',')] = '.';
  return parse_number(pointed);
}

std::optional<Number> parse_grouped_number(std::string_view text) {
  const auto first = static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
  if (first == 0 || first > 3 || first == text.size() || text[0] == '0') return std::nullopt;
  for (const std::string_view separator : {",", ".", " ", "'", "_", "\u00A0", "\u202F"}) {
    std::string digits(text.substr(0, first));
    auto rest = text.substr(first);
    while (rest.starts_with(separator) && rest.size() >= separator.size() + 3) {
      digits += rest.substr(separator.size(), 3);
      rest.remove_prefix(separator.size() + 3);
    }
    if (rest.empty() && std::ranges::all_of(digits, is_digit)) return parse_number(digits);
  }
  return std::nullopt;
}

Number stored_number(float value) {
  Number number = shortest_decimal(value);
  number.single = true;
  return number;
}

Number stored_number(double value) { return shortest_decimal(value); }

bool is_step(double value) {
  return value >= 0 && value <= static_cast<double>(limit::step) && value == std::floor(value);
}

bool means_absent(std::string_view text) {
  if (text.size() > 4) return false;
  constexpr std::array<std::string_view, 9> words{"", "null", "none", "na", "n/a", "#n/a", "<na>", "-", "--"};
  return std::ranges::find(words, lower(text)) != words.end();
}

void Digits::see(const Number& number) {
  if (!std::isfinite(number.value)) return;
  single_ = single_ || number.single;
  padded_ = padded_ || number.padded;
  if (number.value == 0 && !number.padded) return;
  ++count_;
  most_decimals_ = std::max(most_decimals_, number.decimals);
  fewest_decimals_ = std::min(fewest_decimals_, number.decimals);
  most_digits_ = std::max(most_digits_, number.digits);
  shortest_exponent_ = std::min(shortest_exponent_, number.exponent_length);
}

float Digits::rounding(double value, bool chosen) const {
  if (!std::isfinite(value) || count_ == 0) return 0;
  const double size = std::abs(value);
  const double storage = single_ ? size * 0x1p-24 : 0;
  if (most_digits_ >= 15 || full_single()) return static_cast<float>(storage);

  // The format keeps either so many decimals or so many significant digits. The most that any value shows of each is
  // exact for the true one and too fine for the other, so the coarser of the two is right for both.
  // What the format is known to keep settles only what a few values leave open: the file may be a coarser copy.
  int decimals = count_ < 4 ? std::max(most_decimals_, least_decimals_) : most_decimals_;
  int digits = std::max(most_digits_, known_digits_);
  const bool fixed_format = padded_ || (shortest_exponent_ > 0 && most_digits_ >= 2);
  bool by_decimals = known_digits_ == 0;
  bool by_digits = size > 0;
  if (!fixed_format && chosen) {
    by_decimals = false;
    digits = std::max(digits, 4);
  } else if (!fixed_format && known_digits_ == 0) {
    // 2.5 and 3 are more likely exact than rounded, unless the format is known to round that far.
    if (decimals < (least_decimals_ > 0 ? 1 : 2)) decimals = 4;
    by_digits = by_digits && digits >= 3 && decimals == most_decimals_ && !(decimals == least_decimals_ && digits > 4);
  }
  double unit = by_decimals ? power_of_ten(-decimals) : 0;
  if (by_digits) unit = std::max(unit, power_of_ten(static_cast<int>(std::floor(std::log10(size))) - digits + 1));
  // Rounded up, so that two values one unit apart are never beyond their two roundings.
  return static_cast<float>(std::min((unit / 2 + storage) * (1 + 1e-6), 1e38));
}

bool Digits::surely_cut(const Number& last, bool chosen) const {
  if (count_ == 0 || !std::isfinite(last.value)) return false;
  if (shortest_exponent_ > 0 && (padded_ || !chosen)) return last.exponent_length < shortest_exponent_;
  if (padded_) return fewest_decimals_ == most_decimals_ && last.decimals < fewest_decimals_;
  return !chosen && count_ >= 2 && last.decimals + (most_digits_ >= 15 ? 4 : 2) <= fewest_decimals_;
}

bool Digits::perhaps_cut(const Number& last, bool chosen) const {
  if (count_ == 0 || !std::isfinite(last.value) || last.digits >= 14) return false;
  return last.decimals < fewest_decimals_ || (!chosen && last.decimals < most_decimals_ && last.digits < most_digits_);
}

}  // namespace gradgate::logs
