#include "run/cell_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "explain/explain.hpp"
#include "judge/judge.hpp"
#include "judge/tally.hpp"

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

/// What the cell lacks of the failure that its control describes; empty if nothing.
std::string shortfall(const Expectation& expectation, const CellReport& cell) {
  if (!expectation.metric && !expectation.step && !expectation.ratio) return {};
  if (!cell.first_divergence)
    return cell.verdict == Verdict::mismatch || cell.verdict == Verdict::nonfinite ? "a divergence" : "";
  const Divergence& first = *cell.first_divergence;
  if (expectation.step && *expectation.step != first.step)
    return fmt::format("a first bad step of {}", *expectation.step);

  // Several metrics may go wrong in the same step, and any of them may be named.
  std::optional<double> ratio = first.ratio;
  if (expectation.metric && *expectation.metric != first.metric) {
    const auto named = cell.metrics.find(*expectation.metric);
    if (named == cell.metrics.end() || !failed(named->second) || named->second.first_bad_step != first.step) {
      return fmt::format("`{}` to go wrong first", *expectation.metric);
    }
    ratio = ratio_at(named->second, first.step);
  }
  if (expectation.ratio && !(ratio && std::abs(*ratio - *expectation.ratio) <= 0.01 * std::abs(*expectation.ratio))) {
    return fmt::format("a ratio of {}", *expectation.ratio);
  }
  return {};
}

}  // namespace

Assessment assess(const Evidence& evidence, const Criteria& criteria, const Json& params) {
  Judgement judgement = judge(evidence, criteria);
  Explanation explanation = explain(judgement, evidence, params);
  const bool reference_failed = evidence.reference().outcome.kind != Outcome::Kind::finished;
  CellReport cell{.params = params, .verdict = judgement.verdict, .as_expected = judgement.verdict == Verdict::pass};
  cell.split = criteria.split;
  cell.seconds = evidence.candidate->outcome.seconds;
  cell.metrics = std::move(judgement.metrics);
  cell.first_divergence = std::move(judgement.first_divergence);
  cell.pattern = explanation.pattern;
  cell.explanation = std::move(explanation.text);
  cell.warnings = std::move(judgement.warnings);
  cell.notes = std::move(judgement.notes);
  cell.ranks =
      report_ranks(reference_failed ? evidence.reference() : *evidence.candidate, cell.verdict != Verdict::pass);
  return {std::move(cell), explanation.round_off_could_do_this};
}

void apply_expectation(const Expectation& expectation, CellReport& cell) {
  cell.expected = expectation.verdicts;
  cell.expected_why = expectation.why;
  cell.as_expected = cell.verdict == Verdict::skipped || std::ranges::count(expectation.verdicts, cell.verdict) > 0;
  if (cell.verdict == Verdict::pass && !cell.as_expected) cell.pattern = Pattern::control_passed;
  if (!cell.as_expected || cell.verdict == Verdict::skipped || cell.verdict == Verdict::pass) return;
  if (const auto lacking = shortfall(expectation, cell); !lacking.empty()) {
    cell.as_expected = false;
    cell.explanation =
        fmt::format("it fails, but not as its `expect` entry says, which wants {}: {}", lacking, cell.explanation);
  }
}

}  // namespace gradgate
