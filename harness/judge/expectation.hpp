#pragma once

#include "judge/judge.hpp"
#include "model/expectation.hpp"

namespace gradgate {

/// Whether the cell is a control, and this is the failure that it describes.
bool is_caught_control(const Expectation& expectation, const Judgement& judgement);

/// Sets `expected` and `as_expected`, and notes in the diagnosis how a control fell short.
void apply_expectation(const Expectation& expectation, CellReport& cell);

}  // namespace gradgate
