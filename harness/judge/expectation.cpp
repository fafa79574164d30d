#include "judge/expectation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "judge/tally.hpp"

namespace gradgate {
namespace {

/// What a failure lacks of the one that its control describes; empty if nothing.
template <typename Result>
std::string shortfall(const Expectation& expectation, const Result& result) {
  if (!expectation.metric && !expectation.step && !expectation.ratio) return {};
  if (!result.first_divergence) {
    return result.verdict == Verdict::mismatch || result.verdict == Verdict::nonfinite ? "a divergence" : "";
  }
  // Several metrics may go wrong at the first divergence, and a logged one before it. Any of them may be named.
  const Divergence& first = *result.first_divergence;
  std::vector<Divergence> named{first};
  for (const auto& [name, report] : result.metrics) {
    const auto step = report.first_bad_step.value_or(0);
    if (!failed(report) || step > first.step || (step == first.step && !expectation.metric)) continue;
    named.push_back({.step = step, .metric = name, .ratio = ratio_at(report, step)});
  }
  const auto none_left = [&](const auto& wanted, const auto& fits) {
    if (wanted) std::erase_if(named, std::not_fn(fits));
    return named.empty();
  };
  if (none_left(expectation.step, [&](const Divergence& at) { return at.step == *expectation.step; })) {
    return fmt::format("a first bad step of {}", *expectation.step);
  }
  if (none_left(expectation.metric, [&](const Divergence& at) { return at.metric == *expectation.metric; })) {
    return fmt::format("`{}` to go wrong first", *expectation.metric);
  }
  const auto has_ratio = [&](const Divergence& at) {
    return at.ratio && std::abs(*at.ratio - *expectation.ratio) <= 0.01 * std::abs(*expectation.ratio);
  };
  return none_left(expectation.ratio, has_ratio) ? fmt::format("a ratio of {}", *expectation.ratio) : "";
}

}  // namespace

bool is_caught_control(const Expectation& expectation, const Judgement& judgement) {
  return judgement.verdict != Verdict::pass && std::ranges::count(expectation.verdicts, judgement.verdict) > 0 &&
         shortfall(expectation, judgement).empty();
}

void apply_expectation(const Expectation& expectation, CellReport& cell) {
  cell.expected = expectation.verdicts;
  cell.expected_why = expectation.why;
  cell.as_expected = cell.verdict == Verdict::skipped || std::ranges::count(expectation.verdicts, cell.verdict) > 0;
  if (cell.verdict == Verdict::pass && !cell.as_expected) cell.pattern = Pattern::control_passed;
  if (!cell.as_expected || cell.verdict == Verdict::skipped || cell.verdict == Verdict::pass) return;
  if (const auto lacking = shortfall(expectation, cell); !lacking.empty()) {
    cell.as_expected = false;
    cell.diagnosis->words["unmet"] = lacking;
  }
}

}  // namespace gradgate
