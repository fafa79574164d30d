#pragma once

#include <string>
#include <vector>

#include "common/json.hpp"

namespace gradgate {

/// The expressions in a cell's layout that equal `ratio`, such as "1/world_size". Several where axes are equal.
std::vector<std::string> ratio_names(double ratio, const Json& params, double tolerance = 0.01);

/// "1/world_size ×", "0.37 ×", or "(world_size or accumulation) ×" while the names cannot be told apart.
std::string times(const std::vector<std::string>& names, double ratio);

}  // namespace gradgate
