#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "model/report.hpp"

namespace gradgate {

/// Values are stored to ten digits, so that the last bits of fp64 do not show as a change to commit.
inline constexpr double stored_rounding = 1e-9;

/// What a baseline holds of one metric of one cell.
struct Standard {
  double tolerance = 0;
  std::map<std::int64_t, double> values;
};

/// Marks a cell that passed as the same as its standards, or as changed, which is a mismatch.
void judge_against_baseline(const std::map<std::string, Standard>& standards, CellReport& cell);

}  // namespace gradgate
