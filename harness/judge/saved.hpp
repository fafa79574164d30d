#pragma once

#include "judge/judge.hpp"

namespace gradgate {

/// Holds what the candidate saved against the weights that it trained. Its faults are proofs: no pin excuses them.
void judge_saved(const Evidence& evidence, const Criteria& criteria, Judgement& judgement);

}  // namespace gradgate
