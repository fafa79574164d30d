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

/// Whether this metric was compared, and agrees at every step.
bool holds(const Judgement& judgement, const char* metric) {
  return judgement.metrics.contains(metric) && judgement.metrics.at(metric).status == Status::pass;
}

std::optional<Diagnosis> logged_scale(const Symptoms& symptoms) {
  const auto loss = symptoms.judgement.ratio(metric::loss, symptoms.step);
  const auto norm = symptoms.judgement.ratio(metric::grad_norm, symptoms.step);
  const auto far = [](std::optional<double> ratio) { return ratio && std::abs(*ratio - 1) > 0.05; };
  const auto named = [&](std::optional<double> ratio) {
    return ratio && !ratio_names(*ratio, symptoms.params).empty();
  };

  if (symptoms.bad(metric::loss) && loss && holds(symptoms.judgement, metric::gradients)) {
    return symptoms.diagnose(Pattern::logged_loss, {Clue::gradients_are_right, Clue::logged_loss_scaled}, loss);
  }
  if (symptoms.judgement.metrics.contains(metric::gradients)) return std::nullopt;
  if (loss && norm && far(loss) && std::abs(*loss / *norm - 1) < 0.01) {
    return symptoms.diagnose(Pattern::loss_and_gradients_scaled, {Clue::loss_and_norm_scaled}, loss);
  }
  if (norm && symptoms.good(metric::loss) && far(norm)) {
    return symptoms.diagnose(named(norm) ? Pattern::gradients_scaled : Pattern::grad_norm,
                             {Clue::loss_is_right, Clue::logged_norm_scaled}, norm);
  }
  if (loss && !norm && symptoms.bad(metric::loss) && named(loss))
    return symptoms.diagnose(Pattern::logged_loss, {Clue::loss_scaled_in_log}, loss);
  return std::nullopt;
}

/// A number that the script reports, and that no weight depends on.
Diagnosis wrong_result(const Symptoms& symptoms, Pattern pattern, Clue clue) {
  const Judgement& judgement = symptoms.judgement;
  Diagnosis diagnosis = symptoms.diagnose(pattern, {clue}, judgement.first_divergence->ratio);
  diagnosis.subject = diagnosis.metric;
  if (holds(judgement, metric::gradients) && holds(judgement, metric::parameters)) {
    diagnosis.clues.insert(diagnosis.clues.begin(), Clue::training_is_right);
  }
  return diagnosis;
}

}  // namespace

std::optional<Diagnosis> scalar_pattern(const Symptoms& symptoms) {
  const Divergence& first = symptoms.judgement.first_divergence.value();
  if (first.metric == metric::tokens_seen && first.ratio)
    return wrong_result(symptoms, Pattern::tokens_seen, Clue::tokens_seen_scaled);
  if (creeps(symptoms.judgement.metrics.at(first.metric), first.step)) {
    Diagnosis diagnosis = symptoms.diagnose(Pattern::drift, {Clue::drifts});
    diagnosis.figures["last_good_step"] = static_cast<double>(first.step - 1);
    return diagnosis;
  }
  if (first.metric == metric::eval_loss && first.ratio)
    return wrong_result(symptoms, Pattern::eval_loss, Clue::eval_loss_scaled);
  if (first.ratio && metric::define(first.metric).name.empty())
    return wrong_result(symptoms, Pattern::own_metric, Clue::own_metric_scaled);
  return logged_scale(symptoms);
}

}  // namespace gradgate
