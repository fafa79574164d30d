#include "judge/coupling.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "judge/tensor_math.hpp"
#include "judge/weighing.hpp"
#include "model/collectives.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// Micro-batches that a loss may couple: one, or one of each rank.
struct CoupledSet {
  std::vector<std::string> rows;
  Tensors gradients;
};

std::vector<CoupledSet> sets_to_replay(const StudiedRun& run) {
  if (run.micro_batches.size() < 2) return {};
  const MicroBatch& last = run.micro_batches.back();  // A fault that follows the rank or the pass spares the first.
  std::vector<CoupledSet> sets{{last.seen->rows, last.gradients}};
  CoupledSet round;
  std::vector<double> members;
  for (const MicroBatch& each : run.micro_batches) {
    members.push_back(each.pass == last.pass ? 1 : 0);
    if (each.pass == last.pass) round.rows.insert(round.rows.end(), each.seen->rows.begin(), each.seen->rows.end());
  }
  round.gradients = weighted_sum(run.micro_batches, members);
  if (last.pass > 1 && round.rows.size() > last.seen->rows.size()) sets.push_back(std::move(round));
  return sets;
}

/// Where the reference has these rows. Nothing if it lacks one.
std::optional<ChosenRows> places_of(const std::vector<std::string>& rows, const StudiedStep& study) {
  std::multimap<std::string, int> places;
  for (const MicroBatch& each : study.reference.micro_batches) {
    for (const auto& row : each.seen->rows) places.emplace(row, static_cast<int>(places.size()));
  }
  ChosenRows chosen{.of = static_cast<int>(places.size()), .step = study.step};
  for (const auto& row : rows) {
    const auto found = places.lower_bound(row);
    if (found == places.end() || found->first != row) return std::nullopt;
    chosen.places.push_back(places.extract(found).mapped());
  }
  return rows.empty() ? std::nullopt : std::optional(chosen);
}

std::set<std::string> distinct_rows(const Trace& trace, std::int64_t step) {
  std::set<std::string> rows;
  for (const auto& [row, count] : step_of(trace, step).samples) rows.insert(row);
  return rows;
}

/// How far the reference's gradient on a micro-batch's rows may be from that micro-batch's own.
double replay_tolerance(const StudiedStep& study, const std::optional<Location>& location) {
  const double rounding = std::min(std::max(2 * study.tolerance, study.error() / 100), study.error() / 2);
  if (location && !joins_inside(*location)) return rounding;
  // A mean over labels rightly counts by the micro-batch's share of them, and a balancing loss beside it does not. A
  // loss of that kind is seldom more than 30 times as large as the difference that it makes.
  return rounding + (unevenness(study) * std::min(1.0, 30 * study.error()));
}

/// Whether each of the candidate's rounds, or else each of its micro-batches, had all the rows that the reference had.
bool had_same_rows(const Evidence& evidence, bool by_round) {
  const auto due = distinct_rows(evidence.reference().trace, 1);
  std::map<std::pair<std::size_t, int>, std::set<std::string>> sets;
  for (const RankTrace& rank : evidence.candidate->trace.ranks) {
    const auto step = rank.steps.find(1);
    if (step == rank.steps.end()) return false;
    const auto& rows = step->second.rows;
    for (std::size_t at = 0; at < rows.size(); ++at)
      sets[{at * step->second.passes.size() / rows.size(), by_round ? 0 : rank.rank}].insert(rows[at]);
  }
  return !sets.empty() && std::ranges::all_of(sets, [&](const auto& set) { return set.second == due; });
}

std::int64_t elements_of(const Collective& call) {
  return std::reduce(call.shape.begin(), call.shape.end(), std::int64_t{1}, std::multiplies{});
}

}  // namespace

bool joins_inside(const Location& location) {
  return location.seen == Location::Seen::part_gradient &&
         std::ranges::any_of(location.modules, [&](const ModuleReport& module) {
           return module.backward && *module.backward <= location.allowed;
         });
}

Replay replay_micro_batch(Inquiry& inquiry, const StudiedStep& study, const std::optional<Location>& location) {
  Replay replay;
  for (const auto& [rows, gradients] : sets_to_replay(study.candidate)) {
    const auto chosen = places_of(rows, study);
    if (!chosen) continue;
    // Repeated rows keep the batch's size, which a script may rely on. But a loss may take the copies for negatives.
    for (const bool alone : {false, true}) {
      Look look{Look::Kind::chosen_rows, study.steering};
      look.steering.pins.insert(Pin::samples);
      look.steering.chosen = *chosen;
      look.steering.chosen.alone = alone;
      look.steering.last_step = study.step;
      const Evidence evidence = inquiry.take(look).evidence;
      const Run& run = evidence.reference();
      if (!reached(run, study.step) || distinct_rows(run.trace, study.step) != std::set(rows.begin(), rows.end()))
        continue;
      replay.was_tried = replay.was_tried || !run.trace.fact("pin_trouble").is_object();
      const Tensors& due = step_of(run.trace, study.step).gradients;
      if (study.error_of(gradients, due, best_factor(gradients, due)) <= replay_tolerance(study, location))
        return {true, look.steering.chosen};
    }
  }
  return replay;
}

std::optional<Sighting> look_with_same_rows(Inquiry& inquiry, const StudiedStep& study, ChosenRows rows) {
  const bool by_round = rows.places.size() > study.candidate.micro_batches.back().seen->rows.size();
  Look look{Look::Kind::same_rows, study.steering};
  look.steering.pins.insert(Pin::samples);
  look.steering.chosen = std::move(rows);
  look.steering.chosen.step = 0;
  look.steering.lock_step = false;
  Sighting seen = inquiry.take(look);
  if (!had_same_rows(seen.evidence, by_round)) return std::nullopt;
  seen = sharpen(inquiry, confirm(inquiry, std::move(seen)));
  const Verdict verdict = seen.judgement.verdict;
  return verdict == Verdict::pass || verdict == Verdict::mismatch ? std::optional(std::move(seen)) : std::nullopt;
}

void leave_out_what_counts_rows(Criteria& criteria) {
  for (const char* name : metrics_that_count_rows) {
    criteria.thresholds[name] = {Threshold::Kind::off};
    std::erase(criteria.require, name);
  }
}

std::string gather_without_gradient(const StudiedStep& study) {
  const auto& calls = study.candidate.trace->ranks.front().collectives;
  const auto rows = std::ssize(study.candidate.micro_batches.front().seen->rows);
  for (const Collective& call : calls) {
    const bool of_rows = call.shape.size() > 1 && call.shape.front() > 0 && rows % call.shape.front() == 0;
    if (call.kind != "all_gather" || call.group.size() < 2 || !of_rows || !parse_enum<Precision>(call.dtype)) continue;
    const auto answers = [&](const Collective& other) {
      const auto size = elements_of(other);
      return other.kind != "all_gather" && other.kind != "broadcast" && other.number > call.number &&
             (size == elements_of(call) || size == elements_of(call) * std::ssize(call.group));
    };
    if (std::ranges::none_of(calls, answers)) return describe(call);
  }
  return {};
}

}  // namespace gradgate
