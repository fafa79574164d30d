#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/json.hpp"

/// What the gate knows of the built-in trainer without linking it. `params` is always a JSON object of scalars.
namespace gradgate::builtin {

/// Every parameter of the trainer, with its default.
Json default_params();

/// Why the trainer cannot take this value, with the fix; nothing if it can. `name` is one of `default_params()`.
std::optional<std::string> value_problem(const std::string& name, const Json& value);

/// Why this combination of valid values makes no sense; nothing if it can run.
std::optional<std::string> skip_reason(const Json& params);

/// The layout axes and `fault`, at the values that mean one healthy device.
Json reference_params();

/// How many GPUs a run takes for itself, if there are so many; 0 on the CPU.
int gpus_needed(const Json& params);

struct Fault {
  std::string name;
  std::string mechanism;
  std::string needs;
  std::string shows_as;
  std::string reported_in;
  Json example;  ///< Parameters of a small cell in which it shows.
};

const std::vector<Fault>& faults();

}  // namespace gradgate::builtin
