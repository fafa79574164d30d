#pragma once

#include <set>
#include <string>
#include <utility>

#include "scenario/scenario.hpp"

namespace gradgate {

/// Each name and value that the scenario puts in the environment of a cell or a reference.
std::set<std::pair<std::string, std::string>> variables_of(const Scenario& scenario);

/// Has the secrets among them masked in every output, as inherited ones are.
void mask_secrets_of(const Scenario& scenario);

}  // namespace gradgate
