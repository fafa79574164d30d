#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scenario/scenario.hpp"

namespace gradgate {

/// The words that start a run, its launcher's included.
using CommandOf = std::function<std::vector<std::string>(const Invocation&)>;

/// What running these scenarios would do.
Json plan_json(const std::vector<Scenario>& scenarios, const CommandOf& command_of);

/// The same for a person.
std::string plan_text(const Json& plan);

}  // namespace gradgate
