#include "judge/studied_step.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// The ranks of a group each hold a shard of a gradient, or all the same copy of it.
Tensors group_gradients(const std::vector<const StudiedPass*>& passes) {
  std::map<std::string, std::vector<Sketch>> pieces;
  for (const StudiedPass* pass : passes) {
    for (const auto& [name, sketch] : pass->gradients) {
      if (std::ranges::count(pieces[name], sketch) == 0) pieces[name].push_back(sketch);
    }
  }
  Tensors gradients;
  for (const auto& [name, distinct] : pieces) {
    Tensor& tensor = gradients[name];
    for (const Sketch& piece : distinct) tensor.sketch = tensor.sketch.plus(piece);
    tensor.norm = tensor.sketch.norm();
  }
  return gradients;
}

bool has_gradients_of(const StudiedRun& studied, const Run& run, const StudiedStep& study) {
  const Tensors& before = step_of(run.trace, study.step).gradients;
  return study.error_of(*studied.gradients, before) <= study.error() / 2;
}

}  // namespace

StudiedRun::StudiedRun(const Trace& trace, std::int64_t step, const std::vector<int>& groups, double tolerance)
    : trace(&trace), gradients(&step_of(trace, step).gradients) {
  const bool grouped = groups.size() == trace.ranks.size();
  std::map<std::pair<std::size_t, int>, std::vector<const StudiedPass*>> by_round;
  for (std::size_t at = 0; at < trace.ranks.size(); ++at) {
    const auto leader = grouped ? static_cast<std::size_t>(std::ranges::find(groups, groups[at]) - groups.begin()) : at;
    const auto& passes = trace.ranks[at].study.passes;
    for (std::size_t pass = 0; pass < passes.size(); ++pass)
      by_round[{pass, trace.ranks[leader].rank}].push_back(&passes[pass]);
  }
  for (const auto& [place, passes] : by_round) {
    micro_batches.push_back(
        {place.second, static_cast<std::int64_t>(place.first) + 1, passes.front(), group_gradients(passes)});
  }
  if (grouped) replicas = static_cast<double>(std::ranges::count(groups, groups.front()));

  const Tensors sum = weighted_sum(micro_batches, std::vector<double>(micro_batches.size(), 1));
  const double factor = best_factor(*gradients, sum);
  if (global_distance(*gradients, sum, factor) <= tolerance * global_norm(*gradients)) reduction = factor;
}

double StudiedStep::error_of(const Tensors& found, const Tensors& right, double factor) const {
  double errors = 0;
  double squares = 0;
  for (const auto& name : wrong) {
    const Sketch& due = tensor_of(right, name).sketch;
    const Sketch& got = tensor_of(found, name).sketch;
    errors += std::pow(got.plus(due, -factor).norm(), 2);
    squares += std::pow(due.norm() > 0 ? factor * due.norm() : got.norm(), 2);
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

std::optional<StudiedStep> study_step(Inquiry& inquiry, const Sighting& seen, const std::vector<int>& groups,
                                      std::optional<Pin> more) {
  const Judgement& judgement = seen.judgement;
  const auto step = judgement.first_divergence.value().step;
  Look look{Look::Kind::studied, seen.evidence.look.steering};
  if (more) look.steering.pins.insert(*more);
  look.steering.lock_step = look.steering.lock_step && step > 1;  // It changes nothing before the second.
  const Steering steering = look.steering;
  look.steering.last_step = step;
  look.steering.study = true;
  const Evidence evidence = inquiry.take(look).evidence;
  if (!reached(evidence.reference(), step) || !reached(*evidence.candidate, step)) return std::nullopt;

  const double tolerance = judgement.gradient_tolerance.at(step);
  StudiedStep study{.step = step,
                    .precision = judgement.precision,
                    .tolerance = tolerance,
                    .wrong = judgement.bad_tensors.at(metric::gradients),
                    .steering = steering,
                    .reference = {evidence.reference().trace, step, groups, tolerance},
                    .candidate = {evidence.candidate->trace, step, groups, tolerance}};
  if (study.reference.micro_batches.empty() || study.candidate.micro_batches.empty()) return std::nullopt;
  const bool differs = more
                           ? study.error() > tolerance
                           : study.error() > 0 && has_gradients_of(study.reference, seen.evidence.reference(), study) &&
                                 has_gradients_of(study.candidate, *seen.evidence.candidate, study);
  return differs ? std::optional(std::move(study)) : std::nullopt;
}

Tensors weighted_sum(const std::vector<MicroBatch>& micro_batches, const std::vector<double>& weights) {
  Tensors sum;
  for (std::size_t i = 0; i < micro_batches.size(); ++i) {
    for (const auto& [name, tensor] : micro_batches[i].gradients)
      sum[name].sketch = sum[name].sketch.plus(tensor.sketch, weights[i]);
  }
  for (auto& [name, tensor] : sum) tensor.norm = tensor.sketch.norm();
  return sum;
}

bool reached(const Run& run, std::int64_t step) {
  return run.trace.last_step() >= step && !step_of(run.trace, step).gradients.empty() &&
         std::ranges::none_of(run.trace.ranks, [](const RankTrace& rank) { return rank.probe_error.has_value(); });
}

}  // namespace gradgate
