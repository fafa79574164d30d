#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scenario/node.hpp"

namespace gradgate {

/// The parameters that say how a training is split, at their values for one device.
const Params& single_device();

/// The values of the parameters that a cell leaves unset.
const Params& default_values(bool builtin);

/// `params` over those defaults.
Params with_defaults(const Params& params, bool builtin);

bool is_builtin_parameter(std::string_view name);

/// Whether it is `data_parallel` or `micro_batch`.
bool is_computed(std::string_view name);

/// Sets `data_parallel` and `micro_batch`, or says what does not divide.
std::optional<std::string> divide_batch(Params& params, bool builtin);

/// A value in the type that parameter `name` has, so that `"2"` is a world size and `on` a built-in switch.
Value typed_value(const std::string& name, Value value, bool builtin);

/// The value that `node` gives to the parameter that is its key. Throws InputError if either is not allowed.
Value read_parameter(const Node& node, bool builtin);
void check_parameter_name(const Node& node);

/// A parameter and some values of it: a grid's axis, or a term of a condition.
struct Choices {
  Node source;  ///< Its key is the parameter's name.
  std::vector<Value> values;

  [[nodiscard]] const std::string& name() const { return source.key; }
  [[nodiscard]] bool has(const Value& value) const;
};

/// `{name: value or list, …}`, as in `if`, `when` and `exclude`.
struct Condition {
  Node source;
  std::vector<Choices> terms;

  static Condition read(const Node& node, bool builtin);
  [[nodiscard]] bool matches(const Params& params) const;
};

}  // namespace gradgate
