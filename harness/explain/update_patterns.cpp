#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "explain/ratios.hpp"
#include "explain/symptoms.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// The tensors that the reference trains and the candidate never moves.
std::vector<std::string> frozen_tensors(const Symptoms& symptoms, std::size_t& trained) {
  const auto last = std::min(symptoms.reference.last_step(), symptoms.candidate.last_step());
  const Tensors theirs = parameter_changes(symptoms.candidate, last);
  std::vector<std::string> frozen;
  for (const auto& [name, change] : parameter_changes(symptoms.reference, last)) {
    if (change.norm == 0 || !theirs.contains(name)) continue;
    ++trained;
    if (theirs.at(name).norm == 0) frozen.push_back(name);
  }
  return frozen;
}

Explanation unequal_replicas(const Symptoms& symptoms) {
  const Step& step = step_of(symptoms.candidate, symptoms.step);
  if (step.skipping_ranks > 0 && step.skipping_ranks < step.finished_ranks) {
    return {
        Pattern::replicas,
        fmt::format(
            "replicas differ from step {}: {} of {} ranks skipped the update. Share the overflow flag between ranks",
            symptoms.step, step.skipping_ranks, step.finished_ranks)};
  }
  const auto& names = symptoms.bad_tensors(metric::replicas);
  const auto ranks = tensor_of(step.parameters, names.front()).differing_ranks.value_or(std::pair(0, 0));
  const bool unreduced = tensor_of(step.gradients, names.front()).differing_ranks.has_value();
  return {Pattern::replicas,
          fmt::format(
              "replicas differ {}: ranks {} and {} hold different values of {}. {}", symptoms.since(), ranks.first,
              ranks.second, name_tensors(names, step.parameters.size()),
              unreduced ? "Their gradients differ too, so look for a reduction that is left out, as by no_sync on the "
                          "last micro-batch"
                        : "Their gradients are equal, so look for clipping or an update that runs on some ranks only")};
}

Explanation wrong_norm(const Symptoms& symptoms, double ratio) {
  const bool named = !ratio_names(ratio, symptoms.params).empty();
  return {Pattern::grad_norm,
          fmt::format("the gradients are right, but their norm is {}{} {}, and clipping uses it. {}",
                      named       ? ""
                      : ratio < 1 ? "too low, "
                                  : "too high, ",
                      symptoms.times_reference(ratio), symptoms.since(),
                      ratio < 1 ? "Look for shards or stages that are left out of the sum"
                                : "Look for replicated gradients that are counted on every rank")};
}

/// The whole number m for which the candidate's rate at step s is the reference's at step m(s − 1) + 1.
std::optional<int> schedule_speed(const MetricReport& rates) {
  const auto count = static_cast<int>(rates.steps.size());
  for (int speed = 2; speed < count; ++speed) {
    bool fits = true;
    for (int i = 0, at = 0; at < count; ++i, at += speed) {
      fits = fits && std::abs(rates.candidate[i] - rates.reference[at]) <=
                         (rates.thresholds[i] + rates.thresholds[at]) * rates.reference[at];
    }
    if (fits) return speed;
  }
  return std::nullopt;
}

Explanation wrong_schedule(const Symptoms& symptoms) {
  const MetricReport& rates = symptoms.judgement.metrics.at(metric::learning_rate);
  if (const auto speed = schedule_speed(rates); speed && symptoms.step > 1 && !symptoms.at_resume()) {
    return {Pattern::schedule,
            fmt::format("the learning-rate schedule runs {} as fast as the reference's. Step the scheduler once an "
                        "update, not once a micro-batch or a rank",
                        times(ratio_names(*speed, symptoms.params), *speed))};
  }
  const auto ratio = symptoms.judgement.ratio(metric::learning_rate, symptoms.step);
  return {Pattern::schedule,
          fmt::format("the learning rate {} {}. Look at how often the scheduler steps, at its length, and at any "
                      "scaling by the layout",
                      ratio ? "is " + symptoms.times_reference(*ratio) : "differs", symptoms.since())};
}

Explanation wrong_update(const Symptoms& symptoms) {
  const auto& names = symptoms.bad_tensors(metric::parameters);
  const Tensors& ours = step_of(symptoms.reference, symptoms.step).parameters;
  return {Pattern::update,
          fmt::format("the gradients are right, but the update of {} is wrong {}. Look at the optimizer: its sharded "
                      "state, the ends of its shards, its groups, and clipping",
                      name_tensors(names, ours.size()), symptoms.since()),
          true};
}

}  // namespace

std::optional<Explanation> weights_pattern(const Symptoms& symptoms) {
  if (!symptoms.bad(metric::parameters) && !symptoms.bad(metric::gradients) && !symptoms.bad(metric::loss))
    return std::nullopt;
  std::size_t trained = 0;
  const auto frozen = frozen_tensors(symptoms, trained);
  if (trained > 0 && frozen.size() == trained) {
    return Explanation{Pattern::frozen,
                       "the parameters are frozen: no update ever reaches them. Look for two layers that each skip "
                       "optimizer steps, or an optimizer that holds other tensors than the model"};
  }
  for (const auto& [name, tensor] : step_of(symptoms.reference, symptoms.step).parameters) {
    const Tensor& other = tensor_of(step_of(symptoms.candidate, symptoms.step).parameters, name);
    if (other.elements == 0 || other.dtype <= tensor.dtype || !symptoms.bad(metric::parameters)) continue;
    return Explanation{Pattern::weights_type,
                       fmt::format("the candidate keeps `{}` in {} where the reference has {}, so small updates "
                                   "are lost {}. Keep master weights in fp32",
                                   name, name_of(other.dtype), name_of(tensor.dtype), symptoms.since())};
  }
  const auto is_frozen = [&](const std::string& name) { return std::ranges::count(frozen, name) > 0; };
  const auto& wrong = symptoms.bad_tensors(metric::parameters);
  if (wrong.empty() || !std::ranges::all_of(wrong, is_frozen)) return std::nullopt;
  return Explanation{Pattern::frozen,
                     fmt::format("the candidate never updates {}, which the reference trains. Look at whether the "
                                 "optimizer holds it after wrapping or sharding, and whether it gets a gradient",
                                 name_tensors(wrong, trained))};
}

std::optional<Explanation> update_pattern(const Symptoms& symptoms) {
  // Ranks that clip equal gradients by unequal norms part too, but the norm is the cause.
  const auto norm_ratio = symptoms.judgement.ratio(metric::grad_norm, symptoms.step);
  const bool reduced = std::ranges::none_of(step_of(symptoms.candidate, symptoms.step).gradients,
                                            [](const auto& entry) { return entry.second.differing_ranks.has_value(); });
  if (symptoms.good(metric::gradients) && symptoms.bad(metric::grad_norm) && norm_ratio &&
      (reduced || !symptoms.bad(metric::replicas))) {
    return wrong_norm(symptoms, *norm_ratio);
  }
  if (symptoms.bad(metric::replicas)) return unequal_replicas(symptoms);
  if (symptoms.bad(metric::gradients) || (symptoms.bad(metric::loss) && !symptoms.good(metric::gradients))) {
    return std::nullopt;
  }
  if (symptoms.bad(metric::learning_rate)) return wrong_schedule(symptoms);
  if (symptoms.good(metric::gradients) && symptoms.bad(metric::parameters)) return wrong_update(symptoms);
  return std::nullopt;
}

}  // namespace gradgate
