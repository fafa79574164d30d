#include "judge/learning.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "judge/defaults.hpp"
#include "judge/scalars.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

std::span<const Pair> compared_pairs(const Alignment& alignment, const Judgement& judgement, const char* name) {
  if (!judgement.metrics.contains(name) || !alignment.series.contains(name)) return {};
  return alignment.series.at(name).pairs;
}

bool stands_still(std::span<const Pair> pairs) {
  return std::ranges::all_of(pairs, [&](const Pair& pair) {
    return std::abs(pair.reference - pairs[0].reference) <= 1e-6 * std::abs(pairs[0].reference);
  });
}

/// The band's greatest half width, as a share of the loss.
double widest_band(std::span<const Pair> pairs) {
  double widest = 0;
  for (const Pair& pair : pairs) widest = std::max(widest, pair.band / std::max(std::abs(pair.reference), 1e-30));
  return widest;
}

bool is_inside(const Pair& pair, double value, double threshold) {
  return std::abs(value - pair.reference) <= pair.band + pair.rounding + threshold * std::abs(pair.reference);
}

/// Whether the references learn, and a run that stays at their first loss would still be inside their band.
bool admits_flat_run(std::span<const Pair> pairs) {
  const double first = pairs.front().reference;
  return pairs.back().reference < first - 0.1 * std::abs(first) &&
         std::ranges::all_of(pairs, [&](const Pair& pair) { return is_inside(pair, first, 0); });
}

std::string reference_name(const Evidence& evidence, std::size_t index) {
  const std::string& source = evidence.references[index]->log.source;
  return source.empty() ? fmt::format("reference {}", index + 1) : source;
}

}  // namespace

void refuse_dead_runs(const Alignment& alignment, const Evidence& evidence, Judgement& judgement) {
  if (evidence.reference().trace.has_gradients() && evidence.candidate->trace.has_gradients()) return;
  const auto losses = compared_pairs(alignment, judgement, metric::loss);
  const auto norms = compared_pairs(alignment, judgement, metric::grad_norm);
  const bool no_gradient =
      !norms.empty() && std::ranges::all_of(norms, [](const Pair& pair) { return pair.reference == 0; });
  // A few equal values may be the rounding of a loss that moves slowly.
  constexpr std::size_t telling = 5;
  const bool still = stands_still(losses) && stands_still(norms) && std::max(losses.size(), norms.size()) >= telling;
  if (still || (no_gradient && stands_still(losses))) {
    const auto value = [](const char* name, std::span<const Pair> pairs) {
      return fmt::format("`{}` is {:.6g}", name, pairs[0].reference);
    };
    const auto seen = losses.empty()  ? value(metric::grad_norm, norms)
                      : norms.empty() ? value(metric::loss, losses)
                                      : value(metric::loss, losses) + " and " + value(metric::grad_norm, norms);
    judgement.obstacles.push_back(
        {Pattern::dead_run,
         fmt::format("the reference does not learn: {} at every step, so that agreeing with it shows nothing. Look "
                     "for frozen weights, a learning rate of 0, labels that are all ignored, or too few printed digits",
                     seen)});
  } else if (no_gradient) {
    judgement.obstacles.push_back(
        {Pattern::dead_run,
         "the reference's `grad_norm` is 0 at every step, so its loss may move only with its batches. If it does "
         "learn, and only logs no true norm, set the threshold of `grad_norm` to `off`"});
  } else if (losses.size() >= 2 * telling && stands_still(losses.last(losses.size() / 2))) {
    judgement.warnings.push_back(
        fmt::format("the reference's `loss` stands still from step {}, so later steps show little",
                    losses.last(losses.size() / 2).front().step));
  }
}

void refuse_wide_band(const Alignment& alignment, const Evidence& evidence, const Criteria& criteria,
                      Judgement& judgement) {
  constexpr double wide = 0.25;
  const auto losses = compared_pairs(alignment, judgement, metric::loss);
  if (evidence.references.size() < 2 || losses.empty() || failed(judgement.metrics.at(metric::loss))) return;
  const double width = widest_band(losses);
  // Of three or more, one may be the cause: the band of the others is then far narrower.
  for (std::size_t odd = 0; width > wide && evidence.references.size() > 2 && odd < evidence.references.size(); ++odd) {
    Evidence others = evidence;
    others.references.erase(others.references.begin() + static_cast<std::ptrdiff_t>(odd));
    const Alignment narrower = align_scalars(others, criteria.steps);
    const auto pairs = compared_pairs(narrower, judgement, metric::loss);
    if (pairs.empty() || 5 * widest_band(pairs) > width) continue;
    const auto cause =
        fmt::format("{} strays from the other references, and widens their band from ±{:.2g}% of the loss to ±{:.0f}%",
                    reference_name(evidence, odd), 100 * widest_band(pairs), 100 * width);
    const double threshold =
        criteria.threshold(metric::loss).value + default_threshold(metric::loss, judgement.precision);
    const auto outside =
        std::ranges::find_if_not(pairs, [&](const Pair& pair) { return is_inside(pair, pair.candidate, threshold); });
    if (outside == pairs.end()) return judgement.warnings.push_back(cause + ". The candidate is inside both");
    return judgement.obstacles.push_back(
        {Pattern::wide_band,
         fmt::format("{}. The candidate is inside only the wider one: it leaves the other at step {}. "
                     "Take that reference out, or replace it",
                     cause, outside->step)});
  }
  const auto hides_half = [](const Pair& pair) { return is_inside(pair, pair.reference / 2, 0); };
  if (!admits_flat_run(losses) && !std::ranges::all_of(losses, hides_half)) return;
  std::vector<std::string> names;
  names.reserve(evidence.references.size());
  for (std::size_t i = 0; i < evidence.references.size(); ++i) names.push_back(reference_name(evidence, i));
  judgement.obstacles.push_back(
      {Pattern::wide_band,
       fmt::format("{} differ so much that their band, up to ±{:.0f}% of the loss, would pass a run {}. Give "
                   "references that are more alike, or smooth them",
                   fmt::join(names, ", "), 100 * width,
                   admits_flat_run(losses) ? "that never learns" : "with half the loss")});
}

}  // namespace gradgate
