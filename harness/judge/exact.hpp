#pragma once

#include <cstdint>
#include <vector>

#include "judge/evidence.hpp"
#include "judge/judge.hpp"

/// The metrics that round-off cannot touch.
namespace gradgate {

/// How a step's rows differ from the reference's.
struct SampleDifference {
  int reference_rows = 0;
  int candidate_rows = 0;
  int copies = 1;  ///< How many ranks saw each row, as those of a tensor-parallel group do.
  int missed = 0;
  int repeated = 0;
  int foreign = 0;  ///< Rows that the reference does not have at this step.

  [[nodiscard]] int wrong() const { return missed + repeated + foreign; }
};

SampleDifference compare_samples(const Step& reference, const Step& candidate);

void judge_samples(const Evidence& evidence, const Criteria& criteria, const std::vector<std::int64_t>& steps,
                   Judgement& judgement);

void judge_replicas(const Trace& candidate, Judgement& judgement);

}  // namespace gradgate
