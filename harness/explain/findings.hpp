#pragma once

#include <vector>

#include "model/report.hpp"

namespace gradgate {

/// Groups the cells that did not pass by cause, and says what sets each group apart from the cells that did. Each
/// finding has its first cell's explanation, until its own diagnosis is put into words.
std::vector<Finding> find_causes(const Report& report);

}  // namespace gradgate
