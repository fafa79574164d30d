#pragma once

#include "judge/align.hpp"
#include "judge/evidence.hpp"
#include "judge/judge.hpp"

namespace gradgate {

/// Lines up the scalars of the runs. A metric comes from the traces if all runs have it there, since they hold every
/// digit, and else from the logs. Failing both, the loss is what the runs called `backward` on.
Alignment align_scalars(const Evidence& evidence, const AlignOptions& options);

/// Whether the run logged this metric itself, or recorded it.
bool has_scalar(const Run& run, const std::string& metric);

/// The floor under the denominator of a relative error, for a series that comes near zero.
double least_magnitude(const AlignedSeries& series);

/// Compares every scalar that both runs have, up to `last_step`.
void judge_scalars(const Evidence& evidence, const Criteria& criteria, std::int64_t last_step, Judgement& judgement);

}  // namespace gradgate
