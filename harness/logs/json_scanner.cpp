#include "logs/json_scanner.hpp"

#include <fmt/format.h>

#include <boost/nowide/utf/utf.hpp>
#include <charconv>
#include <iterator>

#include "logs/log_limits.hpp"
#include "logs/number.hpp"

namespace gradgate::logs {

char JsonScanner::peek() {
  for (auto rest = source_.pending(); !rest.empty(); rest = source_.pending()) {
    for (std::size_t i = 0; i < rest.size(); ++i) {
      const char letter = rest[i];
      if (letter == ' ' || letter == '\t' || letter == '\r') continue;
      if (letter == '\n') {
        source_.count_line();
        continue;
      }
      source_.take(i);
      if (letter == 0) source_.fail("the JSON has a zero byte, so the file is damaged");
      return letter;
    }
    source_.take(rest.size());
  }
  return 0;
}

void JsonScanner::unexpected(std::string_view wanted) {
  if (peek() == 0) throw CutOff();
  const auto rest = source_.pending();
  source_.fail(fmt::format("the JSON is damaged: expected {}, but found `{}`", wanted,
                           excerpt(rest.substr(0, rest.find_first_of("\r\n")))));
}

bool JsonScanner::open(char opener, char closer) {
  if (peek() != opener) unexpected(opener == '{' ? "an object" : "a list");
  source_.take(1);
  if (++depth_ > limit::nesting)
    source_.fail(fmt::format("the nesting is over the limit of {} levels", limit::nesting));
  return peek() != closer || next_item(closer);
}

bool JsonScanner::next_item(char closer) {
  if (peek() == ',') {
    source_.take(1);
    if (peek() != closer) return true;
  }
  if (peek() != closer) unexpected(fmt::format("`,` or `{}`", closer));
  source_.take(1);
  --depth_;
  return false;
}

std::string_view JsonScanner::key() {
  if (peek() != '"') unexpected("a name in double quotes");
  string();
  if (peek() != ':') unexpected("`:`");
  source_.take(1);
  return text_;
}

char JsonScanner::next_in_string() {
  const auto rest = source_.pending();
  if (rest.empty()) throw CutOff();
  const char letter = rest[0];
  if (letter == '\n' || letter == '\r') {
    if (source_.only_space_left()) throw CutOff();
    source_.fail("the JSON is damaged: the line ends inside a string");
  }
  source_.take(1);
  return letter;
}

void JsonScanner::append_escape() {
  const char kind = next_in_string();
  if (kind != 'u') {
    const auto known = std::string_view("\"\\/bfnrt").find(kind);
    if (known == std::string_view::npos) source_.fail("the JSON is damaged: a string has an unknown escape");
    text_ += "\"\\/\b\f\n\r\t"[known];
    return;
  }
  const std::string hex{next_in_string(), next_in_string(), next_in_string(), next_in_string()};
  unsigned point = 0;
  if (std::from_chars(hex.data(), hex.data() + 4, point, 16).ptr != hex.data() + 4) {
    source_.fail("the JSON is damaged: `\\u` needs four hexadecimal digits");
  }
  namespace utf = boost::nowide::utf;
  utf::utf_traits<char>::encode(utf::is_valid_codepoint(point) ? point : 0xFFFD, std::back_inserter(text_));
}

std::string_view JsonScanner::string() {
  source_.take(1);
  text_.clear();
  for (;;) {
    const auto rest = source_.pending();
    std::size_t plain = 0;
    while (plain < rest.size() && rest[plain] != '"' && rest[plain] != '\\' && rest[plain] != '\n') ++plain;
    text_ += rest.substr(0, plain);
    source_.take(plain);
    if (text_.size() > limit::line_bytes) {
      source_.fail(fmt::format("a string is over the limit of {} MiB", limit::line_bytes >> 20));
    }
    const char letter = next_in_string();
    if (letter == '"') return text_;
    if (letter == '\\') {
      append_escape();
    } else {
      text_ += letter;
    }
  }
}

std::string_view JsonScanner::scalar() {
  if (peek() == '"') return string();
  const auto in_word = [](char c) { return is_digit(c) || c == '.' || is_letter(c) || c == '-' || c == '+'; };
  text_.clear();
  for (;;) {
    const auto rest = source_.pending();
    if (rest.empty()) throw CutOff();  // Values stand inside rows, so more must follow.
    std::size_t length = 0;
    while (length < rest.size() && in_word(rest[length])) ++length;
    text_ += rest.substr(0, length);
    source_.take(length);
    if (length < rest.size() || text_.size() > limit::line_bytes) break;
  }
  if (text_.empty()) unexpected("a value");
  return text_;
}

void JsonScanner::skip() {
  const char next = peek();
  if (next == '{') {
    members([&](std::string_view) { skip(); });
  } else if (next == '[') {
    elements([&] { skip(); });
  } else {
    scalar();
  }
}

}  // namespace gradgate::logs
