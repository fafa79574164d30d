#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scenario/params.hpp"

namespace gradgate {

using Names = std::vector<std::string>;

/// A file, or an option of the command line, that nodes come from.
struct Origin {
  std::string label;
  std::string text;
};

/// A piece of a YAML document that knows where it was written. Each `as_…` throws InputError for another type.
struct Node {
  enum class Kind : std::uint8_t { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string key;  ///< A list's items have the list's key.
  std::string text;
  bool quoted = false;
  bool flow = false;  ///< Written in brackets or braces.
  std::vector<Node> children;
  std::shared_ptr<const Origin> origin;
  int line = 0;

  static Node of(const Value& value);
  static Node empty(Kind kind, bool flow = false);

  /// `name=value` as typed after `option` on the command line.
  static Node from_option(const std::string& option, const std::string& word);

  /// Throws InputError. A text may span lines: the one named is the first that holds `near`.
  [[noreturn]] void fail(const std::string& message, std::string_view near = {}) const;
  [[noreturn]] void fail_type(std::string_view wanted) const;

  [[nodiscard]] const Node* find(std::string_view name) const;
  [[nodiscard]] Node* find(std::string_view name);
  [[nodiscard]] const Node& at(std::string_view name, std::string_view example) const;
  Node& set(const std::string& name, Node value);
  void erase(std::string_view name);
  void allow_only(const Names& keys) const;

  [[nodiscard]] const std::vector<Node>& as_map() const;
  [[nodiscard]] std::vector<Node> as_list() const;  ///< One item may be written without brackets.
  [[nodiscard]] const std::string& as_text() const;
  [[nodiscard]] Value as_value() const;
  [[nodiscard]] bool as_flag() const;
  [[nodiscard]] std::int64_t as_integer(std::int64_t least, std::int64_t most = INT32_MAX) const;
  [[nodiscard]] double as_number() const;
  [[nodiscard]] std::size_t as_choice(const Names& choices) const;
};

/// A value that should be a whole number, which a script may have written as `16.0`.
Value whole_value(std::string_view text);

/// Reads `true`, `yes`, `on` and their opposites, in any letter case.
std::optional<bool> parse_flag(std::string_view text);

}  // namespace gradgate
