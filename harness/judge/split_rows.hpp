#pragma once

#include <vector>

#include "judge/evidence.hpp"

/// Rows that do not reach one rank whole and one by one.
namespace gradgate {

/// Whether a step has the reference's tokens in another number of rows: cut by context parallelism, or packed.
bool is_recut(const Evidence& evidence, std::int64_t step);

/// Takes each rank's data-parallel group. A rank that saw no rows gets that of the first stage of its pipeline.
std::vector<int> with_later_stages(std::vector<int> groups, const Trace& trace);

}  // namespace gradgate
