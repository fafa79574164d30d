#include "judge/baseline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/metrics.hpp"

namespace gradgate {

void judge_against_baseline(const std::map<std::string, Standard>& standards, CellReport& cell) {
  std::optional<Divergence> first;
  bool compared = false;
  for (const auto& [name, standard] : standards) {
    const auto now = cell.metrics.find(name);
    if (now == cell.metrics.end()) {
      cell.warnings.push_back(fmt::format("the baseline has `{}`, which this run lacks", name));
      continue;
    }
    const MetricReport& report = now->second;
    if (!report.steps.empty() && !standard.values.empty() && report.steps.back() < standard.values.rbegin()->first) {
      cell.warnings.push_back(fmt::format("`{}` ends at step {}, and in the baseline at step {}", name,
                                          report.steps.back(), standard.values.rbegin()->first));
    }
    for (std::size_t i = 0; i < report.steps.size(); ++i) {
      const auto then = standard.values.find(report.steps[i]);
      if (then == standard.values.end()) continue;
      compared = true;
      const double allowed = std::max(standard.tolerance, report.thresholds[i]) + stored_rounding;
      if (std::abs(report.candidate[i] - then->second) <= allowed * std::abs(then->second)) continue;
      if (!first || report.steps[i] < first->step || (report.steps[i] == first->step && name == metric::loss)) {
        first = {.step = report.steps[i], .metric = name};
        if (then->second != 0) first->ratio = report.candidate[i] / then->second;
      }
      break;
    }
  }
  if (compared) cell.baseline = first ? BaselineState::changed : BaselineState::same;
  if (!first) return;
  cell.verdict = Verdict::mismatch;
  cell.as_expected = false;
  cell.first_divergence = first;
  cell.pattern = Pattern::baseline;
  cell.diagnosis = {
      .pattern = cell.pattern,
      .clues = {first->ratio ? Clue::changed_from_baseline : Clue::no_longer_zero, Clue::keep_as_baseline},
      .step = first->step,
      .metric = first->metric,
      .figures = {{"percent", 100 * (first->ratio.value_or(1) - 1)}}};
}

}  // namespace gradgate
