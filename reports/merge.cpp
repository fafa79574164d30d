#include "reports/merge.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/text.hpp"

namespace gradgate {
namespace {

std::string fact_text(const Report& report, const char* name) {
  return dump_json(report.environment.value(name, Json()));
}

/// How two shards show that they are not of one run; empty if they are.
std::string run_difference(const Report& one, const Report& other, int one_count, int other_count) {
  if (one_count != other_count) return fmt::format("one run had {} shards and the other {}", one_count, other_count);
  for (const char* name : {"commit", "gradgate"}) {
    if (fact_text(one, name) == fact_text(other, name)) continue;
    return fmt::format("`{}` is {} in one and {} in the other", name, fact_text(one, name), fact_text(other, name));
  }
  const auto same = [&](auto member) { return std::ranges::equal(one.scenarios, other.scenarios, {}, member, member); };
  if (!same(&ScenarioReport::name) || !same(&ScenarioReport::text)) return "their scenarios differ";
  if (one.set != other.set || one.thresholds != other.thresholds || one.keys != other.keys ||
      one.strict != other.strict) {
    return "their --set, --threshold, --strict or other flags differ";
  }
  if (!same(&ScenarioReport::cells)) return "they select different cells";
  return one.plan == other.plan ? "" : "their options or files differ";
}

/// Gives the shards in their order.
std::vector<ShardReport*> checked_shards(std::vector<ShardReport>& shards) {
  std::map<int, ShardReport*> by_index;
  int count = 0;
  for (auto& entry : shards) {
    const auto& shard = entry.report.shard;
    const auto& name = entry.name;
    if (!shard) throw InputError(fmt::format("{} is not a shard; merge takes the reports of `run --shard I/N`", name));
    if (shard->index < 1 || shard->index > shard->count) {
      throw InputError(fmt::format("{} calls itself shard {}/{}, which cannot be", name, shard->index, shard->count));
    }
    if (count == 0) count = shard->count;
    const auto difference = run_difference(shards.front().report, entry.report, count, shard->count);
    if (!difference.empty()) {
      throw InputError(fmt::format("{} and {} are not shards of the same run: {}. Run all shards with one command line",
                                   shards.front().name, name, difference));
    }
    if (const auto [first, added] = by_index.emplace(shard->index, &entry); !added) {
      throw InputError(fmt::format("shard {}/{} is given twice, as {} and {}; name each shard once", shard->index,
                                   count, first->second->name, name));
    }
    if (!entry.report.complete) {
      throw InputError(
          fmt::format("shard {}/{} in {} is incomplete: it was interrupted, or ended by --fail-fast. Run it "
                      "again, or finish it with --resume",
                      shard->index, count, name));
    }
  }
  std::vector<ShardReport*> ordered;
  std::vector<std::string> missing;
  for (int index = 1; index <= count && missing.size() < 20; ++index) {
    if (by_index.contains(index)) {
      ordered.push_back(by_index[index]);
    } else {
      missing.push_back(fmt::format("{}/{}", index, count));
    }
  }
  if (missing.empty()) return ordered;
  throw InputError(fmt::format("missing shard{} {}; name the reports of all {}", missing.size() == 1 ? "" : "s",
                               fmt::join(missing, ", "), count));
}

/// Logs stay in their shard's folder. One that did not come along with its report is no longer named.
void move_cell(CellReport& cell, const fs::path& from, const fs::path& out) {
  if (!cell.repro.empty()) cell.repro = shell_join({"gradgate", "repro", out / "report.json", cell.id});
  for (auto& rank : cell.ranks) {
    std::error_code ignored;
    const fs::path log = from / rank.log;
    const bool present = !rank.log.empty() && fs::exists(log, ignored);
    rank.log = present ? fs::proximate(fs::absolute(log), fs::absolute(out), ignored).string() : "";
  }
}

void merge_facts(Report& merged, const ShardReport& shard) {
  const Report& report = shard.report;
  merged.seconds = std::max(merged.seconds, report.seconds);
  const auto warn = [&](const std::string& warning) {
    if (std::ranges::count(merged.warnings, warning) == 0) merged.warnings.push_back(warning);
  };
  std::ranges::for_each(report.warnings, warn);
  if (report.environment.contains("started") && fact_text(report, "started") < fact_text(merged, "started")) {
    merged.environment["started"] = report.environment["started"];
  }
  if (report.environment.value("dirty", Json()) == true) merged.environment["dirty"] = true;
  const Json versions = report.environment.value("versions", Json::object());
  for (const auto& [name, version] : versions.items()) {
    auto& known = merged.environment["versions"][name];  // A shard knows only those of the subjects that it ran.
    if (known.is_null()) known = version;
    if (known != version) warn(fmt::format("the shards ran {} {} and {}", name, dump_json(known), dump_json(version)));
  }
}

}  // namespace

Report merge_shards(std::vector<ShardReport> shards, const fs::path& out) {
  if (shards.empty()) throw InputError("there are no shards to merge");
  const auto ordered = checked_shards(shards);
  std::map<std::string, CellReport> cells;
  for (auto* shard : ordered) {
    for (auto& cell : std::exchange(shard->report.cells, {})) {
      move_cell(cell, shard->folder, out);
      const std::string id = cell.id;
      if (!cells.emplace(id, std::move(cell)).second) {
        throw InputError(fmt::format("the cell {} is in two shards, one of them {}", id, shard->name));
      }
    }
  }
  Report merged = ordered.front()->report;
  merged.shard.reset();
  merged.findings.clear();
  for (const auto* shard : ordered) merge_facts(merged, *shard);
  for (const auto& scenario : merged.scenarios) {
    for (const auto& id : scenario.cells) {
      auto cell = cells.extract(id);
      if (cell.empty()) throw InputError(fmt::format("no shard has the cell {}; run the shards again", id));
      merged.cells.push_back(std::move(cell.mapped()));
    }
  }
  if (!cells.empty())
    throw InputError(fmt::format("the cell {} belongs to none of the scenarios", cells.begin()->first));
  settle(merged);
  return merged;
}

}  // namespace gradgate
