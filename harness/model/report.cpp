#include "model/report.hpp"

#include <algorithm>
#include <set>

namespace gradgate {

Standing standing_of(const CellReport& cell, bool strict) {
  if (cell.verdict == Verdict::skipped) return strict ? Standing::failed : Standing::skipped;
  if (cell.as_expected) return cell.verdict == Verdict::pass ? Standing::passed : Standing::caught;
  return cell.verdict == Verdict::inconclusive ? Standing::unjudged : Standing::failed;
}

std::vector<std::string> ungated_scenarios(const Report& report) {
  if (report.shard) return {};
  struct Seen {
    bool ran = false;
    bool split = false;
    bool ran_split = false;
  };
  std::map<std::string, Seen> scenarios;
  for (const auto& cell : report.cells) {
    const bool ran = cell.verdict != Verdict::skipped;
    auto& seen = scenarios[cell.scenario];
    seen.ran |= ran;
    seen.split |= cell.split;
    seen.ran_split |= ran && cell.split;
  }
  std::vector<std::string> names;
  for (const auto& [name, seen] : scenarios) {
    if (!seen.ran || (seen.split && !seen.ran_split)) names.push_back(name);
  }
  return names;
}

void settle(Report& report) {
  std::set<Standing> seen;
  for (const auto& cell : report.cells) seen.insert(standing_of(cell, report.strict));
  // With more shards than references some are empty. The merge checks that every cell ran somewhere.
  const bool empty = report.cells.empty() && !report.shard;
  if (seen.contains(Standing::failed)) {
    report.verdict = GateVerdict::fail;
  } else if (!report.complete) {
    report.verdict = GateVerdict::incomplete;
  } else if (seen.contains(Standing::unjudged) || empty || !ungated_scenarios(report).empty()) {
    report.verdict = GateVerdict::inconclusive;
  } else {
    report.verdict = GateVerdict::pass;
  }
}

int exit_status(const Report& report) {
  if (report.verdict == GateVerdict::pass) return 0;
  return report.verdict == GateVerdict::fail ? 1 : 3;
}

}  // namespace gradgate
