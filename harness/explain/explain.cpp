#include "explain/explain.hpp"

#include <algorithm>
#include <cmath>

#include "explain/circumstances.hpp"
#include "explain/failure.hpp"
#include "explain/ratios.hpp"
#include "explain/remedy.hpp"
#include "explain/symptoms.hpp"
#include "model/metrics.hpp"
#include "reports/remarks.hpp"

namespace gradgate {
namespace {

std::optional<Diagnosis> first_nonfinite_tensor(const Trace& candidate) {
  for (const auto& [number, step] : candidate.steps) {
    for (const auto& [part, tensors] : {std::pair{"gradient", &step.gradients}, std::pair{"value", &step.parameters}}) {
      Diagnosis found{.pattern = Pattern::nonfinite,
                      .clues = {Clue::nonfinite_tensor},
                      .step = number,
                      .tensors_in_all = std::ssize(*tensors),
                      .words = {{"part", part}}};
      for (const auto& [name, tensor] : *tensors) {
        if (!tensor.nonfinite_rank) continue;
        found.tensors.push_back(name);
        if (!found.rank) found.rank = tensor.nonfinite_rank;
      }
      if (found.rank && step.skipping_ranks == 0) return found;
    }
  }
  return std::nullopt;
}

Diagnosis explain_nonfinite(const Judgement& judgement, const Trace& candidate) {
  std::optional<Diagnosis> first = first_nonfinite_tensor(candidate);
  for (const auto& [name, report] : judgement.metrics) {
    const auto found = std::ranges::find_if(report.candidate, [](double value) { return !std::isfinite(value); });
    if (found == report.candidate.end() && report.status != Status::nonfinite) continue;
    const auto step =
        found == report.candidate.end() ? report.steps.back() : report.steps[found - report.candidate.begin()];
    if (!first || step < first->step)
      first = {.pattern = Pattern::nonfinite, .clues = {Clue::nonfinite_number}, .step = step, .metric = name};
  }
  Diagnosis diagnosis = first.value();
  const Divergence& earlier = judgement.first_divergence.value();
  diagnosis.clues.push_back(earlier.step < diagnosis.step ? Clue::parted_before : Clue::zero_by_zero);
  diagnosis.words["other"] = earlier.metric;
  diagnosis.figures["other_step"] = static_cast<double>(earlier.step);
  return diagnosis;
}

Diagnosis match_pattern(const Symptoms& symptoms, const Divergence& first) {
  if (const Diagnosis* proof = symptoms.judgement.leading_proof()) return in_context(symptoms, *proof);
  for (const auto pattern : {compiled_pattern, resume_pattern, buffers_pattern, proven_pattern, input_pattern,
                             weights_pattern, studied_pattern, gradient_pattern, update_pattern, scalar_pattern}) {
    if (auto diagnosis = pattern(symptoms)) return *std::move(diagnosis);
  }
  const char* metric = symptoms.bad(metric::gradients) ? metric::gradients : first.metric.c_str();
  Diagnosis unknown = symptoms.diagnose(Pattern::unknown, {Clue::unknown_divergence});
  unknown.metric = metric;
  if (!symptoms.bad_tensors(metric).empty()) unknown.tensors = {symptoms.bad_tensors(metric).front()};
  unknown.figures = {{"error", symptoms.error(metric, first.step)},
                     {"allowed", symptoms.threshold(metric, first.step)}};
  return unknown;
}

/// A metric that went wrong before the first divergence has a cause of its own.
void add_earlier_difference(const Judgement& judgement, Diagnosis& diagnosis) {
  if (judgement.diverges_first(metric::replicas) || judgement.diverges_first(metric::learning_rate)) return;
  for (const auto& [name, report] : judgement.metrics) {
    if (!failed(report) || report.first_bad_step >= diagnosis.step || metric::define(name).form != metric::Form::number)
      continue;
    diagnosis.clues.push_back(Clue::also_differs);
    diagnosis.words["other"] = name;
    diagnosis.figures["other_step"] = static_cast<double>(report.first_bad_step.value_or(0));
    return;
  }
}

std::optional<Diagnosis> diagnosis_of(const Judgement& judgement, const Evidence& evidence, const Json& params,
                                      const std::vector<Circumstance>& absent) {
  const Trace& reference = evidence.reference().trace;
  if (judgement.verdict() == Verdict::pass) return std::nullopt;
  if (judgement.verdict() == Verdict::nonfinite) return explain_nonfinite(judgement, evidence.candidate->trace);
  if (judgement.verdict() == Verdict::hang || judgement.verdict() == Verdict::crash) {
    return explain_failure(*evidence.candidate, reference.last_step());
  }
  if (judgement.verdict() == Verdict::mismatch && judgement.first_divergence) {
    const Divergence& first = *judgement.first_divergence;
    Json layout = params;
    if (evidence.look.kind == Look::Kind::uninterrupted) layout.erase("resume_at");
    Diagnosis diagnosis =
        match_pattern({judgement, reference, evidence.candidate->trace, layout, first.step, absent}, first);
    if (judgement.passes_uninterrupted && diagnosis.pattern != Pattern::resume)
      diagnosis.clues.push_back(Clue::only_when_resumed);
    const auto micro_batches = evidence.candidate->trace.most_passes();
    // Where both runs have one layout, a factor may equal one of its sizes by chance.
    if (diagnosis.ratio && std::ranges::count(absent, Circumstance::layouts) == 0)
      diagnosis.ratio_names = ratio_names(*diagnosis.ratio, params, micro_batches);
    if (judgement.agrees_in_lock_step) diagnosis.clues.push_back(Clue::agrees_in_lock_step);
    if (judgement.cause && judgement.cause->coupling == Coupling::absent && diagnosis.pattern != Pattern::replicas)
      diagnosis.clues.push_back(Clue::lost_after_backward);
    if (diagnosis.pattern == Pattern::eval_loss && !diagnosis.ratio_names.empty())
      diagnosis.clues.push_back(Clue::look_for_training_factor);
    add_source(judgement, diagnosis);
    add_same_rows(evidence, diagnosis);
    add_earlier_difference(judgement, diagnosis);
    return diagnosis;
  }
  const Obstacle& obstacle = judgement.obstacle.value();
  if (obstacle.pattern == Pattern::coupled) {
    Diagnosis diagnosis = coupled_loss(judgement.cause.value());
    add_source(judgement, diagnosis);
    return diagnosis;
  }
  if (obstacle.pattern != Pattern::reference_failed) {
    Remark reason = obstacle.reason;
    for (const Remark& lack : judgement.lacked) reason = {Topic::and_also, reason, lack};
    return stated(obstacle.pattern, sentence_of(reason), obstacle.subject);
  }
  Diagnosis diagnosis = explain_failure(evidence.reference(), 0);
  diagnosis.pattern = Pattern::reference_failed;
  diagnosis.clues.insert(diagnosis.clues.begin(), Clue::reference_failed);
  if (!evidence.reference().outcome.hung()) diagnosis.clues.push_back(likely_remedy(evidence.reference()));
  return diagnosis;
}

}  // namespace

std::optional<Diagnosis> explain(const Judgement& judgement, const Evidence& evidence, const Json& params,
                                 const Json& reference_params) {
  const auto absent = ruled_out(evidence, params, reference_params);
  auto diagnosis = diagnosis_of(judgement, evidence, params, absent);
  if (diagnosis) diagnosis->ruled_out = absent;
  return diagnosis;
}

}  // namespace gradgate
