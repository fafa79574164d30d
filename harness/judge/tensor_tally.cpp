#include "judge/tensor_tally.hpp"

#include <algorithm>
#include <cmath>

namespace gradgate {

TensorTally::TensorTally(std::string metric, ThresholdSource threshold_source, std::size_t steps)
    : metric_(std::move(metric)), tally_(threshold_source, steps) {}

void TensorTally::add(std::int64_t step, double reference_norm, double candidate_norm,
                      std::vector<TensorError> errors) {
  if (errors.empty()) return;
  const auto used = [](const TensorError& tensor) { return share_used(tensor.error, tensor.threshold); };
  std::ranges::stable_sort(errors, std::greater<>(), used);
  const bool first_bad =
      tally_.add({step, reference_norm, candidate_norm, errors.front().error, errors.front().threshold});
  for (const auto& tensor : errors) {
    History& history = tensors_[tensor.name];
    if (std::isfinite(tensor.error)) history.max_error = std::max(history.max_error, tensor.error);
    history.max_used = std::max(history.max_used, history.used[step] = used(tensor));
    if (first_bad && used(tensor) > 1) first_bad_.push_back(tensor.name);
  }
}

void TensorTally::finish(Judgement& judgement) {
  MetricReport report = tally_.finish();
  std::vector<std::string> names;
  for (const auto& [name, history] : tensors_) {
    names.push_back(name);
    report.max_relative_error = std::max(report.max_relative_error, history.max_error);
  }
  std::ranges::stable_sort(names, std::greater<>(), [&](const std::string& name) { return tensors_[name].max_used; });
  report.tensors_compared = static_cast<std::int64_t>(names.size());
  if (!names.empty()) report.worst_tensor = names.front();

  // The tensors that went wrong first say more than those that followed them.
  const auto went_first = [&](const std::string& name) { return std::ranges::count(first_bad_, name) > 0; };
  std::ranges::stable_partition(names, went_first);
  names.resize(std::min<std::size_t>(names.size(), failed(report) ? 48 : 8));
  for (const auto& name : names) {
    History& history = tensors_[name];
    TensorReport& row =
        report.tensors.emplace_back(TensorReport{.name = name, .max_relative_error = history.max_error});
    for (const auto step : report.steps) row.threshold_used.push_back(history.used[step]);
  }
  judgement.bad_tensors[metric_] = std::move(first_bad_);
  judgement.metrics[metric_] = std::move(report);
}

}  // namespace gradgate
