#pragma once

#include <vector>

#include "scenario/blueprint.hpp"

namespace gradgate {

/// Throws InputError for cells that cannot be filled in, or that would pass without testing what their ids say.
void check_cells(const Blueprint& blueprint, const std::vector<Cell>& cells);

/// Gives each cell its `expect` entry. Throws InputError for one that no cell would test, or two that disagree.
void assign_expectations(const Blueprint& blueprint, std::vector<Cell>& cells);

}  // namespace gradgate
