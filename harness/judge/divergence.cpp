#include "judge/divergence.hpp"

#include <algorithm>
#include <tuple>

#include "model/metrics.hpp"

namespace gradgate {
namespace {

std::vector<Divergence> divergences(const Judgement& judgement) {
  std::vector<Divergence> all;
  for (const auto& [name, report] : judgement.metrics) {
    if (!failed(report)) continue;
    Divergence& found = all.emplace_back(Divergence{.step = report.first_bad_step.value_or(0), .metric = name});
    if (metric::define(name).form != metric::Form::count) found.ratio = judgement.ratio(name, found.step);
    if (const auto bad = judgement.bad_tensors.find(name); bad != judgement.bad_tensors.end() && !bad->second.empty()) {
      found.tensor = bad->second.front();
    }
  }
  for (const Diagnosis& proof : judgement.proofs) all.push_back({.step = proof.step, .metric = proof.metric});
  if (judgement.first_missing_step) all.push_back({.step = *judgement.first_missing_step, .metric = step_count_metric});
  return all;
}

/// Whether the weights cannot have felt it.
bool is_only_logged(const Divergence& at, const Judgement& judgement) {
  if (at.metric == metric::loss) return judgement.agrees_through(metric::gradients, at.step);
  const auto definition = metric::define(at.metric);
  return definition.order == metric::Definition{}.order && at.metric != step_count_metric && at.metric != mode_metric &&
         at.metric != resume_metric;
}

std::optional<Divergence> most_basic(const std::vector<Divergence>& all, const Judgement& judgement) {
  const auto first = std::ranges::min_element(all, {}, [&](const Divergence& at) {
    const bool cause =
        at.metric == mode_metric || at.metric == resume_metric || (at.step == 0 && at.metric == metric::replicas);
    return std::tuple(is_only_logged(at, judgement), at.step, cause ? -1 : metric::define(at.metric).order);
  });
  return first == all.end() ? std::nullopt : std::optional(*first);
}

}  // namespace

std::optional<Divergence> find_first_divergence(const Judgement& judgement) {
  return most_basic(divergences(judgement), judgement);
}

std::optional<Divergence> find_proven_divergence(const Judgement& judgement) {
  auto all = divergences(judgement);
  std::erase_if(all, [&](const Divergence& at) {
    return at.metric != metric::replicas && at.metric != metric::learning_rate && at.metric != step_count_metric &&
           std::ranges::count(judgement.proofs, at.metric, &Diagnosis::metric) == 0;
  });
  return most_basic(all, judgement);
}

}  // namespace gradgate
