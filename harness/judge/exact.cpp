#include "judge/exact.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "judge/tally.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

int common_multiplicity(const Step& step) {
  int common = 0;
  for (const auto& [row, count] : step.samples) common = std::gcd(common, count);
  return std::max(common, 1);
}

}  // namespace

SampleDifference compare_samples(const Step& reference, const Step& candidate) {
  const int reference_copies = common_multiplicity(reference);
  const int candidate_copies = common_multiplicity(candidate);
  SampleDifference difference{.copies = std::max(1, candidate_copies / reference_copies)};
  for (const auto& [row, count] : reference.samples) {
    const auto found = candidate.samples.find(row);
    const int seen = found == candidate.samples.end() ? 0 : found->second / candidate_copies;
    difference.reference_rows += count / reference_copies;
    difference.missed += std::max(0, count / reference_copies - seen);
    difference.repeated += std::max(0, seen - count / reference_copies);
  }
  for (const auto& [row, count] : candidate.samples) {
    difference.candidate_rows += count / candidate_copies;
    if (!reference.samples.contains(row)) difference.foreign += count / candidate_copies;
  }
  return difference;
}

void judge_samples(const Evidence& evidence, const Criteria& criteria, const std::vector<std::int64_t>& steps,
                   Judgement& judgement) {
  Tally tally(ThresholdSource::exact, steps.size());
  bool unsplit = criteria.data_parallel > 1;
  for (const auto number : steps) {
    const Step& ours = step_of(evidence.reference().trace, number);
    const Step& theirs = step_of(evidence.candidate->trace, number);
    if (ours.samples.empty() || theirs.samples.empty()) continue;
    const auto difference = compare_samples(ours, theirs);
    const auto rows = static_cast<double>(std::max(1, difference.reference_rows));
    tally.add({number, rows, static_cast<double>(difference.candidate_rows), difference.wrong() / rows, 0});
    unsplit = unsplit && difference.wrong() == 0 && difference.copies == criteria.world_size;
  }
  MetricReport report = tally.finish();
  if (report.steps_compared == 0) return;
  if (unsplit) {
    judgement.warnings.emplace_back(
        "every rank trained on the whole batch, so splitting the data was not tested. Give each rank its own rows");
  }
  judgement.metrics[metric::samples] = std::move(report);
}

void judge_replicas(const Trace& candidate, Judgement& judgement) {
  Tally tally(ThresholdSource::exact, candidate.steps.size());
  std::int64_t most_compared = 0;
  for (const auto& [number, step] : candidate.steps) {
    if (number > candidate.last_step()) break;
    std::vector<std::string> differing;
    std::int64_t compared = 0;
    for (const auto& [name, tensor] : step.parameters) {
      compared += tensor.replicated ? 1 : 0;
      if (tensor.differing_ranks) differing.push_back(name);
    }
    const bool split_over_skipping = step.skipping_ranks > 0 && step.skipping_ranks < step.finished_ranks;
    if (compared == 0 && !split_over_skipping) continue;
    const auto count = static_cast<double>(compared);
    const auto wrong = static_cast<double>(differing.size());
    most_compared = std::max(most_compared, compared);
    if (tally.add({number, count, count - wrong, split_over_skipping ? 1 : wrong / count, 0})) {
      judgement.bad_tensors[metric::replicas] = std::move(differing);
    }
  }
  MetricReport report = tally.finish();
  report.tensors_compared = most_compared;
  if (report.steps_compared > 0) judgement.metrics[metric::replicas] = std::move(report);
}

}  // namespace gradgate
