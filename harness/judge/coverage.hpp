#pragma once

#include "judge/judge.hpp"

namespace gradgate {

/// Says how small an error this look would have caught, and what it left out.
void describe_coverage(const Evidence& evidence, const Criteria& criteria, Judgement& judgement);

}  // namespace gradgate
