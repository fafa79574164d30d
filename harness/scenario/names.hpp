#pragma once

#include "scenario/blueprint.hpp"

namespace gradgate {

/// Throws InputError for a name that nothing defines, or for a setting that would never reach the training.
void check_names(const Blueprint& blueprint);

}  // namespace gradgate
