#include "judge/tensors.hpp"

#include <fmt/format.h>

#include <cmath>

#include "judge/gradients.hpp"
#include "judge/step_noise.hpp"
#include "judge/tensor_checks.hpp"
#include "judge/tensor_math.hpp"
#include "judge/updates.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// The two runs must name the same tensors, or no comparison of them means anything.
bool same_model(const Evidence& evidence, Judgement& judgement) {
  const Tensors& reference = step_of(evidence.reference().trace, 0).parameters;
  const Tensors& candidate = step_of(evidence.candidate->trace, 0).parameters;
  for (const auto& name : names_in(reference, candidate)) {
    if (tensor_of(reference, name).elements == tensor_of(candidate, name).elements) continue;
    obstruct(judgement, Pattern::different_tensors,
             fmt::format("the runs do not hold the same tensors: `{}` has {} elements in the reference and {} in the "
                         "candidate. If the script splits or renames it by hand, say how under `subject.shards` or "
                         "`subject.rename`. If the models differ on purpose, set the thresholds of `gradients` and "
                         "`parameters` to off",
                         name, tensor_of(reference, name).elements, tensor_of(candidate, name).elements));
    return false;
  }
  return true;
}

bool is_finite(const Step& step, std::int64_t number, Judgement& judgement) {
  if (std::isfinite(global_norm(step.gradients)) && std::isfinite(global_norm(step.parameters))) return true;
  obstruct(judgement, Pattern::reference_nonfinite,
           fmt::format("the reference's tensors are not finite at step {}, so there is nothing to compare with. Make "
                       "the training finite on one device first",
                       number));
  return false;
}

}  // namespace

void judge_tensors(const Evidence& evidence, const Criteria& criteria, const std::vector<std::int64_t>& steps,
                   Judgement& judgement) {
  if (criteria.is_off(metric::gradients) && criteria.is_off(metric::parameters)) return;
  if (!same_model(evidence, judgement)) return;
  const Trace& reference = evidence.reference().trace;
  const auto last = evidence.lock_step ? steps_in_lock_step(reference, evidence.candidate->trace) : steps.back();
  GradientJudge gradients(evidence, criteria, judgement, steps.size());
  UpdateJudge updates(evidence, criteria, judgement, steps.size(), gradients.noise_driven());
  updates.compare_initial_weights();
  for (const auto number : steps) {
    const Step& step = step_of(reference, number);
    if (step.skipping_ranks > 0) continue;
    if (number > last || !is_finite(step, number, judgement)) break;
    if (!step.gradients.empty()) gradients.compare(number);
    if (!step.parameters.empty()) updates.compare(number);
  }
  gradients.finish();
  updates.finish();
}

}  // namespace gradgate
