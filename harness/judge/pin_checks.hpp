#pragma once

#include <optional>

#include "judge/judge.hpp"

/// Whether the two runs were given the same work.
namespace gradgate {

/// Whether the runs began from other weights, by more than their type's rounding.
bool starts_apart(const Evidence& evidence);

/// Why the pins of this look did not make the runs alike, so that a difference proves nothing.
std::optional<Obstacle> pin_trouble(const Evidence& evidence, const Judgement& judgement);

/// Leaves out the results of evaluations that ran on other rows, as on random batches of the micro-batch's size.
void excuse_other_evaluation(const Evidence& evidence, const Criteria& criteria, Judgement& judgement);

}  // namespace gradgate
