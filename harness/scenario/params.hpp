#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/json.hpp"

namespace gradgate {

/// One parameter's value. Commands get `text`, as its author typed it: `1.10` and `1e-5` stay so.
struct Value {
  std::string text;
  Json json;  ///< A number, a boolean or a string.

  /// Types an unquoted word. Only `true` and `false` are booleans; `no` and `off` are words.
  static Value parse(std::string_view text);
  static Value of(const Json& scalar);

  bool operator==(const Value& other) const;
};

/// Named values, in the order they were first set.
class Params {
 public:
  using Entry = std::pair<std::string, Value>;

  void set(const std::string& name, Value value);
  [[nodiscard]] const Value* find(std::string_view name) const;
  [[nodiscard]] std::int64_t integer(std::string_view name, std::int64_t fallback) const;
  [[nodiscard]] Json to_json() const;

  [[nodiscard]] auto begin() const { return entries_.begin(); }
  [[nodiscard]] auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

}  // namespace gradgate
