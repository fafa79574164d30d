#pragma once

#include <string>
#include <vector>

#include "common/json.hpp"

namespace gradgate {

/// The smallest condition on the axes that holds for every red cell and no green one, such as
/// "world_size > 1 and loss = custom". Empty if there is no short one.
std::string separating_condition(const std::vector<std::string>& axes, const std::vector<const Json*>& red,
                                 const std::vector<const Json*>& green);

}  // namespace gradgate
