#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scenario/blueprint.hpp"

namespace gradgate {

/// The grid's cells, then those of `include`, each with its reference. Throws InputError.
std::vector<Cell> expand_cells(const Blueprint& blueprint);

/// The parameters that were set for a cell, without those computed from them.
Params given_params(const Params& params, const std::vector<Expression>& derive);

/// Adds the computed and derived values; returns why the subject cannot run with them, if it cannot.
std::optional<std::string> settle(const Blueprint& blueprint, const Subject& subject, Params& params);

/// A value as it stands in a cell's id, where a comma would end it.
std::string id_text(const std::string& text);

}  // namespace gradgate
