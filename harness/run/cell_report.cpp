#include "run/cell_report.hpp"

#include <algorithm>

#include "explain/explain.hpp"
#include "explain/findings.hpp"
#include "judge/expectation.hpp"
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
    const Json bytes = traced.facts.value("bytes", Json::object());
    for (const auto& [what, count] : bytes.items()) {
      if (count.is_number()) rank.bytes[what] = count.get<std::int64_t>();
    }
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

}  // namespace

CellReport report_cell(Sighting decisive, const Criteria& criteria) {
  auto& [evidence, judgement] = decisive;
  CellReport cell{.params = criteria.params,
                  .verdict = judgement.verdict,
                  .split = criteria.split,
                  .seconds = evidence.candidate->outcome.seconds};
  cell.diagnosis = explain(judgement, evidence, criteria.params);
  if (cell.diagnosis) cell.pattern = cell.diagnosis->pattern;
  cell.metrics = std::move(judgement.metrics);
  cell.first_divergence = std::move(judgement.first_divergence);
  cell.cause = std::move(judgement.cause);
  cell.coverage = std::move(judgement.coverage);
  cell.confirmation = std::move(judgement.confirmation);
  cell.warnings = std::move(judgement.warnings);
  cell.notes = std::move(judgement.notes);
  const Run& reference = evidence.reference();
  const bool reference_failed =
      reference.outcome.kind != Outcome::Kind::finished || cell.pattern == Pattern::no_training;
  cell.ranks = report_ranks(reference_failed ? reference : *evidence.candidate, cell.verdict != Verdict::pass);
  apply_expectation(criteria.expectation, cell);
  cell.explanation = explanation_of(cell);
  return cell;
}

void conclude_report(Report& report) {
  report.findings = find_causes(report);
  for (Finding& finding : report.findings) {
    if (finding.diagnosis) finding.explanation = explanation_of({.diagnosis = finding.diagnosis});
  }
  settle(report);
}

}  // namespace gradgate
