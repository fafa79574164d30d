#pragma once

#include "judge/evidence.hpp"
#include "model/report.hpp"
#include "scenario/scenario.hpp"

namespace gradgate {

struct Assessment {
  CellReport cell;  ///< Without what only its scenario knows: id, expectation, commands.
  bool round_off_could_do_this = false;
};

/// Judges and explains one comparison. `params` is the candidate's layout, or an empty object.
Assessment assess(const Evidence& evidence, const Criteria& criteria, const Json& params);

/// Sets `expected` and `as_expected`, and says in the explanation how a control fell short.
void apply_expectation(const Expectation& expectation, CellReport& cell);

}  // namespace gradgate
