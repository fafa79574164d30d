#pragma once

#include <set>
#include <string>

#include "judge/judge.hpp"

/// What the comparisons of gradients and of updates share.
namespace gradgate {

/// A flipped sign changes what one unit of one row adds, which is less than this share of all gradients.
inline constexpr double most_a_flip_moves = 0.25;
inline constexpr double most_a_flip_moves_a_tensor = 2;

std::set<std::string> names_in(const Tensors& a, const Tensors& b);

ThresholdSource threshold_source(Threshold chosen, const Evidence& evidence);

/// Adds an obstacle, unless one of its pattern is there.
void obstruct(Judgement& judgement, Pattern pattern, std::string reason);

/// Whether both tensors are whole. If not, that is an obstacle.
bool covered(Judgement& judgement, const std::string& name, const Tensor& reference, const Tensor& candidate,
             std::int64_t step);

/// Whether a second pair of runs in lock-step made this step's update too.
bool has_second_pair(const Evidence& evidence, std::int64_t step);

}  // namespace gradgate
