#pragma once

#include "judge/judge.hpp"

namespace gradgate {

/// Adds an obstacle if the candidate was given a layout, and the trace shows that it trained without it.
void check_layout(const Evidence& evidence, const Criteria& criteria, Judgement& judgement);

/// Whether some rank of the candidate holds only a part of the weights.
bool splits_weights(const Evidence& evidence);

}  // namespace gradgate
