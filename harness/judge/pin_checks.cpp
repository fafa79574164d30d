#include "judge/pin_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "judge/defaults.hpp"
#include "judge/results.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"
#include "model/quantity.hpp"

namespace gradgate {
namespace {

/// Of each rank's evaluated rows the probe keeps this many, those with the smallest fingerprints.
constexpr std::size_t kept_evaluated_rows = 256;

std::set<std::string> evaluated_rows(const Trace& trace) {
  std::set<std::string> rows;
  for (const auto& rank : trace.ranks) {
    for (const Json& row : rank.facts.value("eval_rows", Json::array())) rows.insert(dump_json(row));
  }
  return rows;
}

/// A few rows that are dropped or repeated are a fault of the evaluation. Many are another evaluation.
bool evaluates_other_rows(const Evidence& evidence) {
  const auto reference = evaluated_rows(evidence.reference().trace);
  const auto candidate = evaluated_rows(evidence.candidate->trace);
  if (reference.empty() || candidate.empty()) return false;
  std::vector<std::string> either;
  std::ranges::set_union(reference, candidate, std::back_inserter(either));
  either.resize(std::min(either.size(), kept_evaluated_rows));
  const auto both = std::ranges::count_if(
      either, [&](const auto& row) { return reference.contains(row) && candidate.contains(row); });
  return 5 * both <= 3 * std::ssize(either);
}

}  // namespace

bool starts_apart(const Evidence& evidence) {
  const Tensors& candidate = step_of(evidence.candidate->trace, 0).parameters;
  return std::ranges::any_of(step_of(evidence.reference().trace, 0).parameters, [&](const auto& entry) {
    const auto& [name, tensor] = entry;
    const Tensor& other = tensor_of(candidate, name);
    const double rounding = 4 * least_drift(std::max(tensor.dtype, other.dtype)) * tensor.norm;
    return other.elements == tensor.elements && other.whole && tensor.sketch.minus(other.sketch).norm() > rounding;
  });
}

std::optional<Obstacle> pin_trouble(const Evidence& evidence, const Judgement& judgement) {
  if (evidence.look.steering.pins.empty()) return std::nullopt;
  const auto trouble = [](const std::string& what, const std::string& subject) {
    return Obstacle{
        Pattern::unpinnable,
        fmt::format("the runs differ, but the gate could not make them alike first, so that proves nothing: "
                    "{}. Name the function that makes a batch under `subject.batches`, or seed the script "
                    "so that every layout has the same weights and global batches",
                    what),
        subject};
  };
  for (const Run* run : {&evidence.reference(), evidence.candidate}) {
    const Json found = run->trace.fact("pin_trouble");
    if (!found.is_object()) continue;
    const std::string place = found.value("place", "");
    return trouble(found.value("what", "") + (place.empty() ? "" : " (at `" + place + "`)"), place);
  }
  for (const Pin pin : evidence.look.steering.pins) {
    const Json pinned = evidence.candidate->trace.fact("pinned");
    const bool missed = !pinned.is_array() || std::count(pinned.begin(), pinned.end(), Json(name_of(pin))) == 0;
    const bool differs =
        pin == Pin::weights ? starts_apart(evidence) : pin == Pin::samples && judgement.diverges_first(metric::samples);
    if (missed || differs)
      return trouble(fmt::format("its {} could not be pinned", name_of(pin)), std::string(name_of(pin)));
  }
  return std::nullopt;
}

void excuse_other_evaluation(const Evidence& evidence, const Criteria& criteria, Judgement& judgement) {
  if (!evaluates_other_rows(evidence)) return;
  for (auto& [name, report] : judgement.metrics) {
    const bool result = metric::define(name).order == metric::Definition{}.order && !metric::define(name).exact;
    if (!result || report.status != Status::mismatch || criteria.insists_on(name)) continue;
    if (is_whole_multiple(report) && quantity_of(name) != Quantity::score) continue;
    report.status = Status::warning;
    judgement.coverage.left_out.push_back(fmt::format("`{}`, as the runs evaluate on other rows", name));
  }
}

}  // namespace gradgate
