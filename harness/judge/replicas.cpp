#include "judge/replicas.hpp"

#include <algorithm>

#include "judge/placement.hpp"
#include "judge/tally.hpp"
#include "model/metrics.hpp"

namespace gradgate {

void judge_replicas(const Evidence& evidence, Judgement& judgement) {
  const Trace& candidate = evidence.candidate->trace;
  const auto doubtful = doubtful_replicas(evidence, judgement);
  Tally tally(ThresholdSource::exact, candidate.steps.size());
  std::int64_t most_compared = 0;
  for (const auto& [number, step] : candidate.steps) {
    if (number > candidate.last_step()) break;
    std::vector<std::string> differing;
    std::int64_t compared = 0;
    // A pin makes the ranks equal, and must not hide that they were not.
    for (const auto& [name, tensor] : step.own_parameters.empty() ? step.parameters : step.own_parameters) {
      if (doubtful.contains(name)) continue;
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
