#pragma once

#include <cstdint>
#include <vector>

#include "judge/evidence.hpp"
#include "judge/judge.hpp"

namespace gradgate {

/// Compares gradients and parameters, tensor by tensor, at these steps.
void judge_tensors(const Evidence& evidence, const Criteria& criteria, const std::vector<std::int64_t>& steps,
                   Judgement& judgement);

}  // namespace gradgate
