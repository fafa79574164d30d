#include "judge/noise.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "judge/calibration.hpp"
#include "judge/own_rows.hpp"
#include "judge/tensor_math.hpp"

namespace gradgate {
namespace {

struct NoiseSource {
  const char* fact;
  Pattern pattern;
  const char* effect;
};

constexpr std::array noise_sources{
    NoiseSource{"dropout", Pattern::dropout, "dropout draws other masks in each layout"},
    NoiseSource{"batch_norm", Pattern::batch_norm, "batch norm takes its statistics from the micro-batch"},
    NoiseSource{"random", Pattern::dropout, "the training draws other random numbers in each layout"},
};

bool has_noise(const Evidence& evidence) {
  return std::ranges::any_of(noise_sources,
                             [&](const auto& source) { return first_place(evidence, source.fact).has_value(); });
}

bool trains_in_eval_mode(const Trace& trace, std::int64_t step) {
  return std::ranges::any_of(
      trace.ranks, [&](const RankTrace& rank) { return rank.steps.contains(step) && rank.steps.at(step).eval_mode; });
}

void warn_of_shared_draws(const Evidence& evidence, Judgement& judgement) {
  const Trace& candidate = evidence.candidate->trace;
  if (!first_place(evidence, "dropout") && !first_place(evidence, "random")) return;
  const OwnRows rows(candidate, false);
  std::map<Json, std::size_t> seen;
  for (std::size_t i = 0; i < candidate.ranks.size(); ++i) {
    const RankTrace& rank = candidate.ranks[i];
    // A later stage of a pipeline has no rows, and draws for other layers.
    if (!rank.facts.contains("random_state") || !rank.steps.contains(1) || rank.steps.at(1).rows.empty()) continue;
    const std::size_t twin = seen.try_emplace(rank.facts["random_state"], i).first->second;
    if (rows.groups()[twin] == rows.groups()[i]) continue;
    judgement.warnings.push_back(fmt::format(
        "ranks {} and {} draw the same random numbers for other rows, and so the same dropout masks. Add the rank to "
        "the seed once the model is built",
        candidate.ranks[twin].rank, rank.rank));
    return;
  }
}

}  // namespace

std::optional<std::string> first_place(const Evidence& evidence, const char* fact) {
  for (const Run* run : {evidence.candidate, &evidence.reference()}) {
    const Json places = run->trace.fact(fact);
    if (places.is_array() && !places.empty() && places.front().is_string()) return places.front().get<std::string>();
  }
  return std::nullopt;
}

bool has_unpinned_noise(const Evidence& evidence) { return !evidence.pinned(Pin::noise) && has_noise(evidence); }

bool may_be_unseeded(const Evidence& evidence, Precision precision) {
  if (!has_unpinned_noise(evidence)) return false;
  if (evidence.calibration == nullptr) return true;
  const Tensors& reference = step_of(evidence.reference().trace, 1).gradients;
  const double apart = global_distance(reference, step_of(evidence.candidate->trace, 1).gradients);
  const double least = std::max({1e-4, 2 * round_off(precision), evidence.calibration->all_gradients.until(1) / 4});
  return apart >= least * global_norm(reference);
}

std::optional<Obstacle> layout_dependent_noise(const Evidence& evidence) {
  if (const Json found = evidence.candidate->trace.fact("unpinnable"); found.is_array() && !found.empty()) {
    const std::string place = found.front().value("place", "");
    return Obstacle{Pattern::unpinnable,
                    fmt::format("the runs differ, but {} (at `{}`) depends on how the batch is split and cannot be "
                                "pinned, so that proves nothing. Gate the training without it",
                                found.front().value("what", "a layer"), place),
                    place};
  }
  for (const auto& [fact, pattern, effect] : noise_sources) {
    const auto place = evidence.pinned(Pin::noise) ? std::nullopt : first_place(evidence, fact);
    if (!place) continue;
    return Obstacle{pattern,
                    fmt::format("the runs differ, but {} (at `{}`), so that proves nothing. With `pin: auto`, the "
                                "default, the gate takes that out of a Python training; `neutralize: true` under "
                                "`subject` turns dropout and batch statistics off",
                                effect, *place),
                    *place};
  }
  return std::nullopt;
}

void judge_noise(const Evidence& evidence, const std::vector<std::int64_t>& steps, Judgement& judgement) {
  warn_of_shared_draws(evidence, judgement);
  if (!first_place(evidence, "dropout") && !first_place(evidence, "batch_norm")) return;  // No mode matters.
  for (const auto step : steps) {
    const bool candidate = trains_in_eval_mode(evidence.candidate->trace, step);
    if (candidate == trains_in_eval_mode(evidence.reference().trace, step)) continue;
    judgement.proofs.push_back({.pattern = Pattern::eval_mode,
                                .clues = {Clue::left_in_eval_mode},
                                .step = step,
                                .metric = mode_metric,
                                .words = {{"side", candidate ? "candidate" : "reference"}}});
    return;
  }
}

}  // namespace gradgate
