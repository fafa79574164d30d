#include "run/cell_report.hpp"

#include <algorithm>

#include "explain/explain.hpp"
#include "explain/findings.hpp"
#include "judge/verdict/expectation.hpp"
#include "reports/remarks.hpp"
#include "reports/wording.hpp"

namespace gradgate {
namespace {

std::vector<RankReport> report_ranks(const Run& run, bool with_logs) {
  std::map<int, RankReport> ranks;
  for (const auto& traced : run.trace.ranks) {
    RankReport& rank = ranks[traced.rank];
    rank.last_step = traced.last_step;
    if (!traced.collectives.empty()) {
      const Collective& call = traced.collectives.back();
      rank.last_collective = {call.number, call.kind, call.shape, call.dtype, call.device, call.source};
    }
    rank.bytes = traced.facts.bytes;
    if (with_logs && traced.error) rank.stack = traced.error->message;
  }
  for (const auto& [number, stack] : run.outcome.stacks) ranks[number].stack = stack;
  for (const auto& process : run.outcome.processes) {
    // A launcher's output is that of all its ranks, and stands with the first.
    RankReport& rank = ranks[std::max(process.rank, 0)];
    if (process.rank < 0 && !rank.log_tail.empty()) continue;
    if (process.rank >= 0 || rank.ending.empty()) rank.ending = describe(process.ending);
    if (process.rank >= 0 || rank.log.empty() || with_logs) rank.log = process.log;
    if (with_logs) rank.log_tail = process.log_tail;
  }
  std::vector<RankReport> reports;
  reports.reserve(ranks.size());
  for (auto& [number, rank] : ranks) {
    rank.rank = number;
    reports.push_back(std::move(rank));
  }
  return reports;
}

void append_sentences(const std::vector<Remark>& remarks, std::vector<std::string>& sentences) {
  for (const Remark& remark : remarks) sentences.push_back(sentence_of(remark));
}

void apply_expectation(const Expectation& expectation, const Judgement& judgement, CellReport& cell) {
  cell.expected = expectation.verdicts;
  cell.expected_why = expectation.why;
  cell.as_expected = cell.verdict == Verdict::skipped || std::ranges::count(expectation.verdicts, cell.verdict) > 0;
  if (cell.verdict == Verdict::pass && !cell.as_expected) cell.pattern = Pattern::control_passed;
  if (const auto lacking = cell.as_expected ? shortfall(expectation, judgement) : std::nullopt) {
    cell.as_expected = false;
    cell.diagnosis->words["unmet"] = sentence_of(*lacking);
  }
}

}  // namespace

CellReport report_cell(const JudgedLook& decisive, const Criteria& criteria) {
  const auto& [evidence, judgement] = decisive;
  CellReport cell{.params = criteria.params,
                  .reference_params = criteria.reference_params,
                  .verdict = judgement.verdict(),
                  .split = criteria.split,
                  .seconds = evidence.candidate->outcome.seconds};
  cell.diagnosis = explain(judgement, evidence, criteria.params, criteria.reference_params);
  if (cell.diagnosis) cell.pattern = cell.diagnosis->pattern;
  cell.metrics = judgement.metrics;
  cell.first_divergence = judgement.first_divergence;
  cell.cause = judgement.cause;
  if (judgement.source && !cell.cause) cell.cause = CauseReport{.step = judgement.first_divergence.value().step};
  if (judgement.source) cell.cause->source = judgement.source;
  cell.confirmation = judgement.confirmation;
  cell.coverage = {.gradient_error = judgement.sharpness.gradient_error,
                   .scale_error = judgement.sharpness.scale_error,
                   .placement = evidence.devices().placement,
                   .replaced = evidence.devices().replaced};
  append_sentences(judgement.left_out, cell.coverage.left_out);
  append_sentences(judgement.warnings, cell.warnings);
  if (!judgement.obstacle) append_sentences(judgement.lacked, cell.warnings);
  append_sentences(judgement.notes, cell.notes);
  const Run& reference = evidence.reference();
  const bool reference_failed =
      reference.outcome.kind != Outcome::Kind::finished || cell.pattern == Pattern::no_training;
  const Run& shown = reference_failed ? reference : *evidence.candidate;
  // A script that cannot end its epoch early logs an error of the gate's making.
  const bool was_cut_short = shown.finished() && shown.trace.fact(&Facts::epoch_ended) == false;
  cell.ranks = report_ranks(shown, cell.verdict != Verdict::pass && !was_cut_short);
  apply_expectation(criteria.expectation, judgement, cell);
  const bool is_met = criteria.question == Question::differs && cell.verdict == Verdict::pass;
  cell.explanation = is_met ? cell.notes.front() : explanation_of(cell);
  return cell;
}

CellReport skipped_cell(const std::string& reason, const Expectation& expectation) {
  Judgement judgement;
  judgement.skip = Obstacle{};
  judgement.conclude();
  CellReport cell{.verdict = judgement.verdict(), .explanation = reason};
  apply_expectation(expectation, judgement, cell);
  return cell;
}

void hold_to_baseline(const std::map<std::string, Standard>& standards, CellReport& cell) {
  bool compared = false;
  Judgement judgement;
  judgement.add(check_baseline(standards, cell.metrics, compared));
  judgement.conclude();
  append_sentences(judgement.warnings, cell.warnings);
  if (compared) cell.baseline = judgement.first_divergence ? BaselineState::changed : BaselineState::same;
  if (!judgement.first_divergence) return;
  cell.verdict = judgement.verdict();
  cell.as_expected = false;
  cell.diagnosis = *judgement.leading_proof();
  cell.pattern = cell.diagnosis->pattern;
  cell.first_divergence = judgement.first_divergence;
  cell.first_divergence->ratio = std::exchange(cell.diagnosis->ratio, {});
}

void conclude_report(Report& report) {
  report.findings = find_causes(report);
  for (Finding& finding : report.findings) {
    if (finding.diagnosis) finding.explanation = explanation_of({.diagnosis = finding.diagnosis});
  }
  settle(report);
}

}  // namespace gradgate
