#include "judge/hand_update.hpp"

#include <algorithm>
#include <cmath>

#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {

void excuse_scale_in_update(const Evidence& evidence, const Criteria& criteria, Judgement& judgement) {
  auto& metrics = judgement.metrics;
  if (evidence.candidate->trace.fact("hand_update") != true || criteria.insists_on(metric::gradients)) return;
  if (!metrics.contains(metric::gradients) || metrics.at(metric::gradients).status != Status::mismatch) return;
  MetricReport& gradients = metrics.at(metric::gradients);
  if (!judgement.agrees_through(metric::parameters, gradients.steps.back())) return;

  const double unseen = 4 * std::ranges::max(metrics.at(metric::parameters).thresholds);
  const auto is_made_up_for = [&](const auto& entry) {
    const auto& [step, tolerance] = entry;
    const auto factor = common_factor(step_of(evidence.candidate->trace, step).gradients,
                                      step_of(evidence.reference().trace, step).gradients, tolerance);
    return factor && std::abs(*factor - 1) > unseen;
  };
  if (!std::ranges::all_of(judgement.gradient_tolerance, is_made_up_for)) return;
  gradients.status = Status::warning;
  gradients.first_bad_step.reset();
  judgement.coverage.left_out.emplace_back("the gradients' scale, which the script's own update makes up for");
}

}  // namespace gradgate
