#include <fmt/format.h>

#include <algorithm>

#include "explain/symptoms.hpp"
#include "judge/exact.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

Explanation different_start(const Symptoms& symptoms) {
  const std::size_t total = step_of(symptoms.reference, 0).parameters.size();
  if (symptoms.bad(metric::replicas)) {
    return {Pattern::replicas,
            fmt::format("replicas differ before the first step, in {}. Seed every rank alike, or broadcast the weights",
                        name_tensors(symptoms.bad_tensors(metric::replicas), total))};
  }
  return {Pattern::initial_weights,
          fmt::format("the runs start from different weights, in {}, so nothing later can agree. Seed the "
                      "model in the same way in every layout, or load one checkpoint made by `subject.setup`",
                      name_tensors(symptoms.bad_tensors(metric::parameters), total))};
}

/// Whether the candidate's rows at the first bad step are a batch that it had already trained on.
bool goes_back(const Symptoms& symptoms) {
  const auto& rows = step_of(symptoms.candidate, symptoms.step).samples;
  return std::ranges::any_of(symptoms.candidate.steps, [&](const auto& earlier) {
    return earlier.first < symptoms.step && earlier.second.samples == rows;
  });
}

Explanation different_samples(const Symptoms& symptoms) {
  const auto difference =
      compare_samples(step_of(symptoms.reference, symptoms.step), step_of(symptoms.candidate, symptoms.step));
  const char* advice =
      "That is common, and no bug in the gradients: a trainer may seed or slice its data by rank. To gate the rest, "
      "give "
      "every layout the same global batches, or compare with `reference.params: {world_size: \"{data_parallel}\"}`";
  if (symptoms.at_resume()) {
    advice = "Look at the data position that the checkpoint saves and restores";
  } else if (goes_back(symptoms)) {
    advice = "It repeats an earlier batch: look at whether the sampler learns the epoch";
  } else if (symptoms.step > 1) {
    advice =
        "The steps before had the same rows: look at how the end of an epoch is padded or dropped, and at the next "
        "shuffle";
  } else if (difference.copies > 1 && difference.foreign == 0) {
    advice = "Several ranks read the same rows: give the data loader a distributed sampler";
  }
  return {Pattern::samples,
          fmt::format("the runs train on different samples {}: of the reference's {} rows {} are missed and {} "
                      "repeated, and {} others come in. {}",
                      symptoms.since(), difference.reference_rows, difference.missed, difference.repeated,
                      difference.foreign, advice)};
}

}  // namespace

std::optional<Explanation> input_pattern(const Symptoms& symptoms) {
  if (symptoms.step == 0 && (symptoms.bad(metric::replicas) || symptoms.bad(metric::parameters)))
    return different_start(symptoms);
  if (symptoms.bad(metric::samples)) return different_samples(symptoms);
  return std::nullopt;
}

}  // namespace gradgate
