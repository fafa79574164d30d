#pragma once

#include "judge/evidence.hpp"
#include "judge/judge.hpp"

namespace gradgate {

/// Ranks that hold the same piece of a parameter must hold the same bits. Comes after the gradients are judged.
void judge_replicas(const Evidence& evidence, Judgement& judgement);

}  // namespace gradgate
