#include "judge/tensor_checks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "judge/step_noise.hpp"
#include "judge/tensor_math.hpp"

namespace gradgate {

std::set<std::string> names_in(const Tensors& a, const Tensors& b) {
  std::set<std::string> names;
  for (const auto* tensors : {&a, &b}) {
    for (const auto& [name, tensor] : *tensors) names.insert(name);
  }
  return names;
}

ThresholdSource threshold_source(Threshold chosen, const Evidence& evidence) {
  if (chosen.kind == Threshold::Kind::fixed) return ThresholdSource::user;
  return evidence.calibration != nullptr ? ThresholdSource::calibrated : ThresholdSource::defaults;
}

void obstruct(Judgement& judgement, Pattern pattern, std::string reason) {
  if (std::ranges::count(judgement.obstacles, pattern, &Obstacle::pattern) > 0) return;
  judgement.obstacles.push_back({pattern, std::move(reason)});
}

bool covered(Judgement& judgement, const std::string& name, const Tensor& reference, const Tensor& candidate,
             std::int64_t step) {
  if (reference.whole && candidate.whole) return true;
  obstruct(judgement, Pattern::partial_tensor,
           fmt::format("the pieces that the {}'s ranks recorded of `{}` at step {} do not make up the tensor. Look at "
                       "how it is sharded",
                       reference.whole ? "candidate" : "reference", name, step));
  return false;
}

bool has_second_pair(const Evidence& evidence, std::int64_t step) {
  if (!evidence.lock_step || evidence.lock_step->second_reference == nullptr) return false;
  const Trace& reference = *evidence.lock_step->second_reference;
  const Trace& candidate = *evidence.lock_step->second_candidate;
  return step <= steps_in_lock_step(reference, candidate) &&
         step_of(reference, step).skipping_ranks + step_of(candidate, step).skipping_ranks == 0;
}

}  // namespace gradgate
