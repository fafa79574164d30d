#pragma once

#include <optional>
#include <string>

#include "run/gate.hpp"

namespace gradgate {

/// Lowers a failing cell's steps, world size, accumulation and other axes for as long as it fails in the same way.
/// Gives the text of a scenario of the smallest such cell, for the file `target`; nothing if the cell does not fail.
std::optional<std::string> shrink(const Scenario& scenario, const Cell& cell, const fs::path& target,
                                  const GateOptions& options);

}  // namespace gradgate
