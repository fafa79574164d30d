#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "logs/text_source.hpp"

namespace gradgate::logs {

/// The text ended inside a value.
class CutOff : public std::exception {};

/// Walks JSON without holding it. Unlike a JSON library, it takes Python's bare NaN and Infinity, gives numbers as they
/// were written, and leaves what came before a cut-off end usable.
class JsonScanner {
 public:
  explicit JsonScanner(TextSource& source) : source_(source) {}

  /// The next sign that is not white space, or 0 at the end.
  char peek();

  /// Calls `visit(key)` before each value of an object. It must read or skip that value, which ends the key's life.
  template <typename Visit>
  void members(const Visit& visit) {
    for (bool more = open('{', '}'); more; more = next_item('}')) visit(key());
  }

  template <typename Visit>
  void elements(const Visit& visit) {
    for (bool more = open('[', ']'); more; more = next_item(']')) visit();
  }

  /// A string's content, or a number or word as written. Valid until the next call.
  std::string_view scalar();
  void skip();

  [[noreturn]] void unexpected(std::string_view wanted);

 private:
  bool open(char opener, char closer);
  bool next_item(char closer);
  std::string_view key();
  std::string_view string();
  char next_in_string();
  void append_escape();

  TextSource& source_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace gradgate::logs
