#pragma once

#include "judge/judge.hpp"

namespace gradgate {

/// Ranks that hold the same piece of a parameter must hold the same bits.
void judge_replicas(const Trace& candidate, Judgement& judgement);

}  // namespace gradgate
