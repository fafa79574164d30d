#include "explain/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/text.hpp"
#include "explain/failure.hpp"
#include "explain/symptoms.hpp"
#include "judge/tally.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

Explanation explain_pass(const Judgement& judgement) {
  std::vector<std::string> compared;
  std::int64_t steps = 0;
  for (const auto& [name, report] : judgement.metrics) {
    if (report.status != Status::pass) continue;
    compared.push_back(
        report.tensors_compared > 0 ? fmt::format("{} ({})", name, counted(report.tensors_compared, "tensor")) : name);
    steps = std::max(steps, report.steps_compared - (name == metric::replicas ? 1 : 0));
  }
  const auto passed = [&](const char* name) {
    return judgement.metrics.contains(name) && judgement.metrics.at(name).status == Status::pass;
  };
  const bool loss_alone =
      passed(metric::loss) && !passed(metric::grad_norm) && !passed(metric::gradients) && !passed(metric::parameters);
  return {Pattern::none,
          fmt::format("agrees over {} in {}{}", counted(steps, "step"), fmt::join(compared, ", "),
                      loss_alone ? ". It passes on the loss alone, which most gradient bugs hardly touch" : "")};
}

Explanation explain_nonfinite(const Judgement& judgement, const Trace& candidate) {
  std::optional<std::pair<std::int64_t, std::string>> first;
  const auto consider = [&](std::int64_t step, std::string place) {
    if (!first || step < first->first) first = {step, std::move(place)};
  };
  for (const auto& [number, step] : candidate.steps) {
    for (const auto& [kind, tensors] : {std::pair{"gradient", &step.gradients}, std::pair{"value", &step.parameters}}) {
      const auto is_nonfinite = [](const auto& entry) { return entry.second.nonfinite_rank.has_value(); };
      const auto found = std::ranges::find_if(*tensors, is_nonfinite);
      if (found == tensors->end() || step.skipping_ranks > 0) continue;
      consider(number,
               fmt::format("on rank {}, in the {} of `{}` ({} of {} tensors)", found->second.nonfinite_rank.value_or(0),
                           kind, found->first, std::ranges::count_if(*tensors, is_nonfinite), tensors->size()));
    }
  }
  for (const auto& [name, report] : judgement.metrics) {
    const auto found = std::ranges::find_if(report.candidate, [](double value) { return !std::isfinite(value); });
    if (found != report.candidate.end()) consider(report.steps[found - report.candidate.begin()], "in `" + name + "`");
  }
  const auto [step, place] = first.value_or(std::pair<std::int64_t, std::string>(0, "in the run"));
  const Divergence earlier = judgement.first_divergence.value_or(Divergence{.step = step});
  return {Pattern::nonfinite,
          fmt::format("NaN or infinity first appears at step {}, {}, where the reference is finite. {}", step, place,
                      earlier.step < step
                          ? fmt::format("The runs had parted before, in `{}` at step {}", earlier.metric, earlier.step)
                          : "Look for 0/0 on a rank or micro-batch that holds no labels")};
}

Explanation explain_mismatch(const Symptoms& symptoms, const Divergence& first) {
  for (const auto pattern : {input_pattern, weights_pattern, gradient_pattern, update_pattern, scalar_pattern}) {
    if (auto explanation = pattern(symptoms)) return *std::move(explanation);
  }
  const char* metric = symptoms.bad(metric::gradients) ? metric::gradients : first.metric.c_str();
  const auto& tensors = symptoms.bad_tensors(metric);
  return {
      Pattern::unknown,
      fmt::format("a real divergence that fits no known pattern: `{}`{} is off by {:.2g} {}, where {:.2g} is allowed",
                  metric, tensors.empty() ? "" : " of `" + tensors.front() + "`", symptoms.error(metric, first.step),
                  symptoms.since(), symptoms.threshold(metric, first.step)),
      true};
}

}  // namespace

Explanation explain(const Judgement& judgement, const Evidence& evidence, const Json& params) {
  const Trace& reference = evidence.reference().trace;
  if (judgement.verdict == Verdict::pass) return explain_pass(judgement);
  if (judgement.verdict == Verdict::nonfinite) return explain_nonfinite(judgement, evidence.candidate->trace);
  if (judgement.verdict == Verdict::hang || judgement.verdict == Verdict::crash) {
    return explain_failure(*evidence.candidate, reference.last_step());
  }
  if (judgement.verdict == Verdict::mismatch && judgement.first_divergence) {
    const Divergence& first = *judgement.first_divergence;
    return explain_mismatch({judgement, reference, evidence.candidate->trace, params, first.step}, first);
  }
  const Obstacle& obstacle = judgement.obstacles.front();
  if (obstacle.pattern != Pattern::reference_failed) return {obstacle.pattern, obstacle.reason};
  return {obstacle.pattern, "the reference itself failed, so there is nothing to compare with: " +
                                explain_failure(evidence.reference(), 0).text};
}

}  // namespace gradgate
