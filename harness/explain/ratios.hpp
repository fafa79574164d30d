#pragma once

#include <string>
#include <vector>

#include "common/json.hpp"

namespace gradgate {

/// The simplest expressions in a cell's layout that equal `ratio`, such as "1/world_size". Several where axes are
/// equal. `micro_batches` are those that the run was seen to make, as a pipeline does with no parameter for them.
std::vector<std::string> ratio_names(double ratio, const Json& params, std::size_t micro_batches = 1);

/// Whether `name`, which another cell's ratio has, equals this one too.
bool ratio_fits(const std::string& name, double ratio, const Json& params);

}  // namespace gradgate
