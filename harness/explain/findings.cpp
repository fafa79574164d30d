#include "explain/findings.hpp"

#include <algorithm>
#include <cctype>

#include "common/text.hpp"
#include "explain/condition.hpp"
#include "explain/ratios.hpp"

namespace gradgate {
namespace {

/// Cells with one cause, while they are being gathered.
struct Cause {
  std::vector<const CellReport*> cells;
  std::vector<std::string> ratio_names;  ///< Those that fit every cell.
};

/// The ratio that a cell's explanation names, in terms of its layout.
std::vector<std::string> named_ratio(const CellReport& cell) {
  if (!cell.first_divergence || !cell.first_divergence->ratio) return {};
  auto names = ratio_names(*cell.first_divergence->ratio, cell.params);
  if (names.empty() || !contains(cell.explanation, times(names, 0))) return {};
  return names;
}

/// An explanation without its numbers, which differ between cells of one cause.
std::string wording_of(const CellReport& cell) {
  std::string words = cell.explanation;
  std::erase_if(words, [](char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; });
  return words;
}

bool joins(Cause& cause, const CellReport& cell) {
  const CellReport& first = *cause.cells.front();
  if (first.verdict != cell.verdict || first.pattern != cell.pattern || first.as_expected != cell.as_expected ||
      first.expected_why != cell.expected_why) {
    return false;
  }
  const bool by_wording =
      cell.verdict == Verdict::crash || cell.verdict == Verdict::inconclusive || cell.pattern == Pattern::some_tensors;
  if (by_wording && cell.pattern != Pattern::collective_mismatch && wording_of(first) != wording_of(cell) &&
      split(wording_of(first), ':').back() != split(wording_of(cell), ':').back()) {
    return false;
  }
  std::vector<std::string> shared = named_ratio(cell);
  if (shared.empty() != cause.ratio_names.empty()) return false;
  std::erase_if(shared, [&](const std::string& name) { return std::ranges::count(cause.ratio_names, name) == 0; });
  if (shared.empty() && !cause.ratio_names.empty()) return false;
  cause.ratio_names = std::move(shared);
  cause.cells.push_back(&cell);
  return true;
}

/// The first cell's explanation, with what the other cells have settled about its ratio.
std::string shared_explanation(const Cause& cause) {
  const CellReport& first = *cause.cells.front();
  std::string text = first.explanation;
  if (cause.ratio_names.empty()) return text;
  const std::string own = times(named_ratio(first), 0);
  return text.replace(text.find(own), own.size(), times(cause.ratio_names, 0));
}

void add_findings(const Report& report, const ScenarioReport& scenario, std::vector<Finding>& findings) {
  std::vector<Cause> causes;
  std::vector<const Json*> green;
  for (const auto& cell : report.cells) {
    if (cell.scenario != scenario.name || cell.verdict == Verdict::skipped) continue;
    if (cell.verdict == Verdict::pass) green.push_back(&cell.params);
    if (cell.verdict == Verdict::pass && cell.as_expected) continue;
    if (std::ranges::none_of(causes, [&](Cause& cause) { return joins(cause, cell); }))
      causes.push_back({{&cell}, named_ratio(cell)});
  }
  for (const auto& cause : causes) {
    const CellReport& first = *cause.cells.front();
    Finding finding{scenario.name, first.verdict, first.as_expected, first.pattern, shared_explanation(cause)};
    std::vector<const Json*> red;
    for (const CellReport* cell : cause.cells) {
      finding.cells.push_back(cell->id);
      red.push_back(&cell->params);
    }
    const std::string condition = first.verdict == Verdict::pass ? "" : separating_condition(scenario.axes, red, green);
    if (!condition.empty()) {
      finding.condition =
          (first.verdict == Verdict::inconclusive ? "cannot be judged exactly when " : "fails exactly when ") +
          condition;
    }
    findings.push_back(std::move(finding));
  }
}

}  // namespace

std::vector<Finding> find_causes(const Report& report) {
  std::vector<Finding> findings;
  for (const auto& scenario : report.scenarios) add_findings(report, scenario, findings);
  std::ranges::stable_partition(findings, [](const Finding& finding) { return !finding.expected; });
  return findings;
}

}  // namespace gradgate
