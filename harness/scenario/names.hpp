#pragma once

#include "scenario/blueprint.hpp"

namespace gradgate {

/// Throws InputError for a name that nothing defines, or for a setting that would never reach the training.
void check_names(const Blueprint& blueprint);

/// Whether the scenario itself passes the parameter on, by a placeholder, a condition or a value derived from it.
bool passes_on(const Blueprint& blueprint, const std::string& name);

}  // namespace gradgate
