#pragma once

#include <cstdint>
#include <vector>

#include "judge/judge.hpp"

namespace gradgate {

/// Compares the buffers and averaged models that move, across the ranks and with the reference. It comes after the
/// tensors, from whose agreement it takes its thresholds.
void judge_buffers(const Evidence& evidence, const Criteria& criteria, const std::vector<std::int64_t>& steps,
                   Judgement& judgement);

/// Warns of an optimizer whose own count is not the number of its updates, which the reference may share.
void check_step_count(const Evidence& evidence, Judgement& judgement);

}  // namespace gradgate
