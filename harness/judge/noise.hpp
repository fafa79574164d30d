#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "judge/judge.hpp"

/// Random draws and batch statistics, which make a training depend on its layout with no bug.
namespace gradgate {

/// Whether either run has dropout, batch norm or other random draws that are its own.
bool has_unpinned_noise(const Evidence& evidence);

/// Whether that noise may differ from run to run. It would then part the candidate from the reference at the first
/// step, as far as it does the nudged run.
bool may_be_unseeded(const Evidence& evidence, Precision precision);

/// The same as a reason not to believe a difference.
std::optional<Obstacle> layout_dependent_noise(const Evidence& evidence);

/// Finds what pinned noise would hide: a model left in evaluation mode, and ranks that draw the same numbers.
void judge_noise(const Evidence& evidence, const std::vector<std::int64_t>& steps, Judgement& judgement);

/// The first place that a fact such as `dropout` lists, in either run.
std::optional<std::string> first_place(const Evidence& evidence, const char* fact);

}  // namespace gradgate
