#pragma once

#include "judge/align.hpp"
#include "judge/evidence.hpp"
#include "judge/judge.hpp"

/// Evaluations, and what a run logs under names of its own.
namespace gradgate {

/// Whether the candidate is 2, 3, … times the reference at every step, or a half, a third, … of it. Other rows or
/// another rank's share do not do that.
bool is_whole_multiple(const MetricReport& report);

/// Whether the gradients agree at every step, and it is a number beside the training that differs first. No difference
/// in weights, rows or noise is then to blame.
bool only_a_result_differs(const Judgement& judgement);

/// Turns into warnings the differences that a healthy run may have: one rank's own numbers, and a score that moved by
/// a row. A metric that the user requires, or gave a threshold, is never excused.
void excuse_own_metrics(const Alignment& alignment, const Criteria& criteria, Judgement& judgement);

/// Warns of the metrics that only one run has, and of what looks like a loss and was not read. Lists the rest.
void report_uncompared(const Alignment& alignment, const Evidence& evidence, const Criteria& criteria,
                       Judgement& judgement);

}  // namespace gradgate
