#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "explain/ratios.hpp"
#include "explain/symptoms.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// A late divergence that crept up to its threshold, where a bug would have jumped over it.
bool creeps(const MetricReport& report, std::int64_t step) {
  const auto index = static_cast<std::size_t>(std::ranges::find(report.steps, step) - report.steps.begin());
  if (step < 5 || index < 2 || index >= report.steps.size()) return false;
  const auto errors = report.errors.begin();
  const double before = *std::max_element(errors, errors + static_cast<std::ptrdiff_t>(index));
  const bool grows_on = report.max_relative_error > 10 * report.errors[index];
  const bool gradual =
      report.errors[index] < 10 * before || (grows_on && report.errors[index] < 3 * report.thresholds[index]);
  if (step >= 20) return gradual;
  // A wrong update creeps early too, but keeps to one side of the reference.
  int crossings = 0;
  for (std::size_t i = index + 1; i < report.steps.size(); ++i) {
    crossings +=
        (report.candidate[i] > report.reference[i]) != (report.candidate[i - 1] > report.reference[i - 1]) ? 1 : 0;
  }
  return gradual && grows_on && crossings >= 10;
}

std::optional<Explanation> logged_scale(const Symptoms& symptoms) {
  const auto loss = symptoms.judgement.ratio(metric::loss, symptoms.step);
  const auto norm = symptoms.judgement.ratio(metric::grad_norm, symptoms.step);
  const auto far = [](std::optional<double> ratio) { return ratio && std::abs(*ratio - 1) > 0.05; };
  const auto named = [&](std::optional<double> ratio) {
    return ratio && !ratio_names(*ratio, symptoms.params).empty();
  };
  if (symptoms.bad(metric::loss) && loss && symptoms.good(metric::gradients)) {
    return Explanation{Pattern::logged_loss,
                       fmt::format("the gradients are right, but the logged loss is {} {}. Look at how it is "
                                   "reduced over ranks and micro-batches before it is logged",
                                   symptoms.times_reference(*loss), symptoms.since())};
  }
  if (symptoms.judgement.metrics.contains(metric::gradients)) return std::nullopt;
  if (loss && norm && far(loss) && std::abs(*loss / *norm - 1) < 0.01) {
    return Explanation{Pattern::loss_and_gradients_scaled,
                       fmt::format("the loss and the gradient norm are {} {}. Look for a division "
                                   "of the loss that is made twice or not at all",
                                   symptoms.times_reference(*loss), symptoms.since())};
  }
  if (norm && symptoms.good(metric::loss) && far(norm)) {
    return Explanation{
        named(norm) ? Pattern::gradients_scaled : Pattern::grad_norm,
        fmt::format("the loss is right, but the gradient norm is {} {}. A log cannot tell whether the gradients "
                    "or only their norm are wrong",
                    symptoms.times_reference(*norm), symptoms.since())};
  }
  if (loss && !norm && symptoms.bad(metric::loss) && named(loss)) {
    return Explanation{Pattern::logged_loss,
                       fmt::format("the loss is {} {}. Its log cannot tell whether the gradients are scaled too",
                                   symptoms.times_reference(*loss), symptoms.since())};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Explanation> scalar_pattern(const Symptoms& symptoms) {
  const Divergence first = symptoms.judgement.first_divergence.value_or(Divergence{});
  if (first.metric == step_count_metric) {
    return Explanation{Pattern::steps,
                       fmt::format("the runs take different steps: {}. Look for a run that stops early, and for "
                                   "steps counted in micro-batches",
                                   symptoms.judgement.missing_steps)};
  }
  if (first.metric == metric::tokens_seen && first.ratio) {
    return Explanation{Pattern::tokens_seen,
                       fmt::format("the training is right, but `tokens_seen` is {} {}. Look at whether it counts "
                                   "padding, and whether it is summed over the ranks once",
                                   symptoms.times_reference(*first.ratio), symptoms.since())};
  }
  if (creeps(symptoms.judgement.metrics.at(first.metric), first.step)) {
    return Explanation{Pattern::drift,
                       fmt::format("`{}` agrees until step {} and then drifts away gradually, as round-off does in a "
                                   "long run; a bug in the split shows at once. Compare fewer steps, smooth them, or "
                                   "give several references as a band",
                                   first.metric, first.step - 1),
                       true};
  }
  if (first.metric == metric::eval_loss && first.ratio) {
    return Explanation{
        Pattern::eval_loss,
        fmt::format("the training is right, but the evaluation loss is {} at step {}. Look for a "
                    "training factor applied in evaluation, and for rows repeated to fill the last batch",
                    symptoms.times_reference(*first.ratio), first.step)};
  }
  return logged_scale(symptoms);
}

}  // namespace gradgate
