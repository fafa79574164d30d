#pragma once

#include <cstdint>
#include <vector>

#include "judge/judge.hpp"

namespace gradgate {

/// Compares the rows that the runs trained on, and proves what is wrong with the rows that the script drew.
void judge_samples(const Evidence& evidence, const Criteria& criteria, const std::vector<std::int64_t>& steps,
                   Judgement& judgement);

/// Whether the runs trained on other rows, in a way that is no fault: a shuffle or a seed that follows the layout.
bool has_other_rows(const Evidence& evidence, const Criteria& criteria, const Judgement& judgement);

/// For each of the candidate's ranks, which share of a pinned batch it should get. Empty if each has its own.
std::vector<int> row_groups(const Evidence& evidence, const Criteria& criteria);

/// "the runs train on different samples", with the counts.
Diagnosis other_samples(const std::map<std::string, int>& reference, const std::map<std::string, int>& candidate,
                        std::int64_t step);

}  // namespace gradgate
