#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/trace.hpp"

namespace gradgate {

/// The first call of a group that its ranks did not all enter alike.
struct Disagreement {
  std::int64_t number = 0;
  std::map<int, const Collective*> calls;  ///< By rank; null where a rank has not come that far.
  bool conflicting = false;                ///< Ranks entered different calls, so that waiting longer cannot help.
};

std::optional<Disagreement> first_disagreement(const Trace& trace);

/// "all_reduce of fp32 [4, 8] on cpu, at train.py:12"
std::string describe(const Collective& call);

}  // namespace gradgate
