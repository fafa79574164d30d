#pragma once

#include "model/report.hpp"
#include "run/reference.hpp"

namespace gradgate {

/// Takes one cell from its scenario to its verdict.
CellReport examine(const Scenario& scenario, const Cell& cell, Trainings& trainings, Reference& reference,
                   const std::optional<Debugger>& debugger = {});

}  // namespace gradgate
