#pragma once

#include "judge/align.hpp"
#include "judge/evidence.hpp"
#include "judge/judge.hpp"

/// Logs can agree while nothing is learnt. Each of these adds an obstacle where that is so.
namespace gradgate {

/// The loss stands still and the gradient norm shows nothing either, in a run that has no tensors to say otherwise.
void refuse_dead_runs(const Alignment& alignment, const Evidence& evidence, Judgement& judgement);

/// The band of several references is so wide that it would let a broken run through.
void refuse_wide_band(const Alignment& alignment, const Evidence& evidence, const Criteria& criteria,
                      Judgement& judgement);

}  // namespace gradgate
