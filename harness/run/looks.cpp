#include "run/looks.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>

#include "launch/launchers.hpp"
#include "model/axes.hpp"
#include "model/metrics.hpp"
#include "reports/remarks.hpp"
#include "run/cell_report.hpp"
#include "run/corpus.hpp"

namespace gradgate {
namespace {

bool is_split(const Cell& cell) {
  return cell.question == Question::alone || !cell.reference_logs.empty() || cell.run.key != cell.reference.key;
}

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
  criteria.params = cell.run.params.to_json();
  criteria.reference_params = cell.reference_logs.empty() ? cell.reference.params.to_json() : Json::object();
  criteria.fixed_batch = run.probe.fixed_batch;
  criteria.knows_batches = !run.probe.batches.empty();
  criteria.pin = scenario.pin;
  criteria.resume_at = run.probe.stop_at_checkpoint;
  criteria.names_saved = !run.probe.saved.empty();
  criteria.lock_step = scenario.lock_step;
  criteria.coupled = scenario.coupled;
  criteria.expectation = cell.expectation;
  criteria.question = cell.question;
  criteria.sides = {cell.sides.begin(), cell.sides.end()};
  criteria.reference_python = instantiate(cell.reference, {}).python;
  if (cell.question == Question::alone && run.launcher == Launcher::none && run.world_size == 1)
    criteria.world_size = 0;
  // `subject.steps` is only a ceiling.
  if (const auto steps = cell.run.params.integer("steps", 0); steps > 0 && !run.probe.steps) criteria.steps_due = steps;
  return criteria;
}

/// Whether `name` is an axis in which no cell differs from its reference.
bool is_never_compared(const Scenario& scenario, const std::string& name) {
  const auto differs = [&](const Cell& cell) {
    const Value* own = cell.run.params.find(name);
    const Value* other = cell.reference.params.find(name);
    return own != nullptr && other != nullptr && *own != *other;
  };
  return std::ranges::count(scenario.axes, name) > 0 && std::ranges::none_of(scenario.cells, differs);
}

/// The axes that this cell's reference has as the cell does, though they are not those of one device.
std::vector<std::string> followed_axes(const Scenario& scenario, const Cell& cell) {
  std::vector<std::string> followed;
  if (cell.question != Question::split) return followed;
  for (const auto& [name, value] : cell.run.params) {
    const Value* other = cell.reference.params.find(name);
    if (!cell.reference_logs.empty() || other == nullptr || *other != value) continue;
    const auto* const layout = axis::find(name);
    const bool varies = layout != nullptr ? value.json != layout->on_one_device : is_never_compared(scenario, name);
    if (varies && is_given(cell.reference, name)) followed.push_back(name);
  }
  return followed;
}

/// Makes the runs that the judge asks for.
class LookRuns {
 public:
  LookRuns(const std::string& id, Reference& reference, const MakeCandidate& make_candidate, const Debugger& debugger)
      : id_(id), reference_(reference), make_candidate_(make_candidate), debugger_(debugger) {}

  Evidence operator()(const Look& look) {
    if (look.steering.visit) return visit(look);
    const Steering steering = reference_.start(look.steering);
    if (look.kind == Look::Kind::reference_repeated)
      return reference_.evidence_for(reference_.repeated(look.steering), look.steering);
    if (look.kind == Look::Kind::chosen_rows || look.kind == Look::Kind::reference_reseeded)
      return reference_.evidence_for(candidates_.emplace_back(), look.steering);
    std::string label = id_ + label_of(steering);
    if (look.kind == Look::Kind::perturbed) label += "/perturbed";
    if (look.kind == Look::Kind::candidate_repeated) label += "/repeated";
    if (look.kind == Look::Kind::uninterrupted) label += "/uninterrupted";
    const bool uninterrupted = look.kind == Look::Kind::uninterrupted || steering.last_step > 0;
    const auto pointless = [&] { return reference_.known_useless(look.steering); };
    candidates_.push_back(make_candidate_({label, steering, uninterrupted, pointless}));
    return reference_.evidence_for(candidates_.back(), look.steering);
  }

 private:
  /// Runs one side to the result that the user asked to see.
  Evidence visit(const Look& look) {
    const bool of_candidate = look.kind == Look::Kind::visited;
    Steering followed = look.steering;
    Visit visit = std::exchange(followed.visit, std::nullopt).value();
    visit.stops = of_candidate && !debugger_.program.empty();
    visit.dumps = !debugger_.dump.empty();
    Steering steering = of_candidate ? reference_.start(followed) : followed;
    if (visit.stops || visit.dumps) steering.visit = visit;
    candidates_.push_back(
        of_candidate ? make_candidate_({id_ + label_of(steering), steering, true, [] { return false; }}) : Run{});
    Evidence evidence = reference_.evidence_for(candidates_.back(), of_candidate ? followed : steering);
    const fs::path file = fs::path((of_candidate ? candidates_.back() : evidence.reference()).trace_folder) / "dump";
    if (visit.dumps && fs::exists(file)) {
      fs::create_directories(debugger_.dump);
      fs::copy_file(file, debugger_.dump / dump_names.at(of_candidate ? 1 : 0));
      fs::remove(file);
    }
    return evidence;
  }

  const std::string& id_;
  Reference& reference_;
  const MakeCandidate& make_candidate_;
  const Debugger& debugger_;
  std::deque<Run> candidates_;
};

CellReport gate_cell(const Scenario& scenario, const Cell& cell, Trainings& trainings, Reference& reference,
                     const std::optional<Debugger>& debugger) {
  Criteria criteria = criteria_for(scenario, cell, instantiate(cell.run, {}));
  criteria.visits = debugger && debugger->at_difference;
  criteria.can_rerun = !reference.stored() && (!debugger || criteria.visits);
  const auto make_candidate = [&](const CandidateRequest& request) {
    auto attached = criteria.visits ? std::nullopt : debugger;
    if (const auto& visit = request.steering.visit; visit && visit->stops) attached = {"probe", visit->rank, true};
    const auto pointless = [&] { return !attached && request.pointless(); };
    const RunSpec spec = request.uninterrupted ? uninterrupted(cell.run) : cell.run;
    Run run = pointless() ? Run{} : trainings.run(scenario, spec, request.label, request.steering, attached, pointless);
    keep_run(scenario, request.label, request.steering, run);
    return run;
  };
  CellReport report = take_looks(cell.id, criteria, reference, make_candidate, debugger.value_or(Debugger{}));
  if (criteria.can_rerun) keep_cell(scenario, cell.id, reference.label(), criteria, report);
  report.coverage.followed = followed_axes(scenario, cell);
  if (waits_for_resume_key(cell.run)) report.coverage.left_out.push_back(sentence_of({Topic::resume_needs_key}));
  return report;
}

std::string describe_reference(const Cell& cell) {
  if (cell.question == Question::alone) return {};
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
  std::string commands = describe_command(run);
  for (std::size_t phase = 1; phase < cell.run.phases.size(); ++phase) {
    const Invocation next = instantiate(cell.run, {}, phase);
    if (!lack) lack = trainings.runner().lacks(next);
    if (!cell.run.phases[phase - 1].only_if_saved) commands += " && " + describe_command(next);
  }
  CellReport report =
      lack ? skipped_cell(*lack, cell.expectation) : gate_cell(scenario, cell, trainings, reference, debugger);
  report.command = std::move(commands);
  report.reference_command = describe_reference(cell);
  return report;
}

}  // namespace

CellReport take_looks(const std::string& id, const Criteria& criteria, Reference& reference,
                      const MakeCandidate& make_candidate, const Debugger& debugger) {
  LookRuns runs(id, reference, make_candidate, debugger);
  Inquiry inquiry(criteria, std::ref(runs), [&](const Evidence& evidence) { return reference.calibrate(evidence); });
  const JudgedLook decisive = decide(inquiry);
  CellReport report = report_cell(decisive, criteria);
  for (const auto& [evidence, judgement] : inquiry.looks()) {
    const Pins& pins = evidence.look.steering.pins;
    const bool decides = evidence.look == decisive.evidence.look;
    report.looks.push_back(
        {evidence.look.kind, {pins.begin(), pins.end()}, decides ? report.verdict : judgement.verdict(), decides});
  }

  return report;
}

CellReport examine(const Scenario& scenario, const Cell& cell, Trainings& trainings, Reference& reference,
                   const std::optional<Debugger>& debugger) {
  CellReport report = cell.skip_reason ? skipped_cell(*cell.skip_reason, cell.expectation)
                                       : examine_runnable(scenario, cell, trainings, reference, debugger);
  report.id = cell.id;
  report.scenario = scenario.name;
  report.params = cell.run.params.to_json();
  report.split = cell.skip_reason || is_split(cell);
  report.reference_name = cell.sides[0];
  report.candidate_name = cell.sides[1];

  return report;
}

}  // namespace gradgate
