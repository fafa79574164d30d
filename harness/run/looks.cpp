#include "run/looks.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "judge/tally.hpp"
#include "launch/launchers.hpp"
#include "model/metrics.hpp"
#include "run/cell_report.hpp"

namespace gradgate {
namespace {

bool is_split(const Cell& cell) { return !cell.reference_logs.empty() || cell.run.key != cell.reference.key; }

Criteria criteria_for(const Scenario& scenario, const Cell& cell, const Invocation& run) {
  Criteria criteria{.thresholds = scenario.thresholds,
                    .require = scenario.require,
                    .precision = scenario.precision,
                    .steps = {scenario.step_choice.first, scenario.step_choice.last, scenario.step_choice.smooth},
                    .split = is_split(cell),
                    .world_size = run.world_size,
                    .data_parallel = static_cast<int>(cell.run.params.integer("data_parallel", 1))};
  criteria.both_probed =
      run.probe.enabled && cell.reference_logs.empty() && instantiate(cell.reference, {}).probe.enabled;
  // `subject.steps` is only a ceiling.
  if (const auto steps = cell.run.params.integer("steps", 0); steps > 0 && !run.probe.steps) criteria.steps_due = steps;
  return criteria;
}

double largest_share_used(const CellReport& cell) {
  double share = 0;
  for (const auto& [name, report] : cell.metrics) {
    if (report.status != Status::warning) share = std::max(share, report.threshold_used);
  }
  return share;
}

bool only_calibrated_thresholds_failed(const CellReport& cell) {
  return std::ranges::all_of(cell.metrics, [](const auto& entry) {
    return !failed(entry.second) || entry.second.threshold_source == ThresholdSource::calibrated;
  });
}

class Examination {
 public:
  Examination(const Scenario& scenario, const Cell& cell, Trainings& trainings, Reference& reference,
              const Invocation& run)
      : scenario_(scenario),
        cell_(cell),
        trainings_(trainings),
        reference_(reference),
        criteria_(criteria_for(scenario, cell, run)),
        params_(cell.run.params.to_json()) {}

  CellReport conduct(const std::optional<Debugger>& debugger) {
    reference_.start();
    const Run candidate =
        reference_.known_useless() && !debugger ? Run{} : trainings_.run(scenario_, cell_.run, cell_.id, {}, debugger);
    const Evidence evidence = reference_.evidence_for(candidate);
    auto [report, round_off_could_do_this] = assess(evidence, criteria_, params_);
    if (evidence.calibration == nullptr && !reference_.stored() && report.metrics.contains(metric::gradients)) {
      report.warnings.emplace_back(
          "the reference's nudged rerun failed or ignored the nudge, so the thresholds are the defaults");
    }
    if (report.verdict != Verdict::mismatch || reference_.stored() || debugger) return std::move(report);
    if (evidence.calibration == nullptr) return unless_unrepeatable(std::move(report), evidence);
    if (round_off_could_do_this && only_calibrated_thresholds_failed(report))
      return confirmed(std::move(report), evidence);
    return std::move(report);
  }

 private:
  /// Calibration would have shown a reference that does not repeat. Without it, a mismatch has to ask.
  CellReport unless_unrepeatable(CellReport report, Evidence evidence) {
    Criteria criteria = criteria_;
    criteria.split = false;
    criteria.world_size = criteria.data_parallel = 0;
    evidence.candidate = &reference_.repeated();
    const CellReport again = assess(evidence, criteria, params_).cell;
    if (again.pattern != Pattern::unrepeatable) return report;
    report.verdict = again.verdict;
    report.pattern = again.pattern;
    report.explanation = again.explanation;
    return report;
  }

  /// An activation or an update that stands on zero can change its sign by round-off, and then moves the run far more
  /// than the nudge did. That depends on the exact weights, and a bug does not.
  CellReport confirmed(CellReport first, const Evidence& evidence) {
    const Run candidate = trainings_.run(scenario_, cell_.run, cell_.id + "/perturbed", {.nudge = confirming_nudge});
    const Run& reference = reference_.perturbed();
    CellReport second = assess({{&reference}, &candidate, evidence.calibration}, criteria_, params_).cell;
    const Confirmation both{first.verdict, first.first_divergence, largest_share_used(first), second.verdict,
                            largest_share_used(second)};
    if (second.verdict != Verdict::pass) {
      first.confirmation = both;
      return first;
    }
    second.confirmation = both;
    second.warnings.push_back(
        fmt::format("a first run differed, but both sides agree from slightly changed weights, so "
                    "round-off flipped a sign there, unless the training has a race. That run: {}",
                    first.explanation));
    return second;
  }

  const Scenario& scenario_;
  const Cell& cell_;
  Trainings& trainings_;
  Reference& reference_;
  Criteria criteria_;
  Json params_;
};

std::string describe_reference(const Cell& cell) {
  if (cell.reference_logs.empty()) return describe_command(instantiate(cell.reference, {}));
  std::vector<std::string> paths;
  paths.reserve(cell.reference_logs.size());
  for (const auto& log : cell.reference_logs) paths.push_back(log.path);
  return fmt::format("stored: {}", fmt::join(paths, ", "));
}

CellReport examine_runnable(const Scenario& scenario, const Cell& cell, Trainings& trainings, Reference& reference,
                            const std::optional<Debugger>& debugger) {
  const Invocation run = instantiate(cell.run, {});
  auto lack = trainings.runner().lacks(run);
  if (!lack && cell.reference_logs.empty()) lack = trainings.runner().lacks(instantiate(cell.reference, {}));
  CellReport report = lack ? CellReport{.verdict = Verdict::skipped, .explanation = *lack}
                           : Examination(scenario, cell, trainings, reference, run).conduct(debugger);
  report.command = describe_command(run);
  report.reference_command = describe_reference(cell);
  return report;
}

}  // namespace

CellReport examine(const Scenario& scenario, const Cell& cell, Trainings& trainings, Reference& reference,
                   const std::optional<Debugger>& debugger) {
  CellReport report = cell.skip_reason ? CellReport{.verdict = Verdict::skipped, .explanation = *cell.skip_reason}
                                       : examine_runnable(scenario, cell, trainings, reference, debugger);
  report.id = cell.id;
  report.scenario = scenario.name;
  report.params = cell.run.params.to_json();
  report.split = cell.skip_reason || is_split(cell);
  apply_expectation(cell.expectation, report);
  return report;
}

}  // namespace gradgate
