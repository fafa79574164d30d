#include <algorithm>
#include <cmath>

#include "judge/checks/checks.hpp"
#include "judge/evidence/tally.hpp"
#include "judge/evidence/tensor_math.hpp"

namespace gradgate {
namespace {

using GroupsByTensor = std::map<std::string, std::vector<const OptimizerGroup*>>;

/// Groups of master copies or flat shards that a script made name no tensor. If they are all alike, they stand for any.
GroupsByTensor groups_by_tensor(const Trace& trace) {
  GroupsByTensor groups;
  for (const RankTrace& rank : trace.ranks) {
    for (const OptimizerGroup& group : rank.facts.options) {
      for (const auto& name : group.tensors) groups[name].push_back(&group);
    }
  }
  const auto& all = trace.fact(&Facts::options);
  if (groups.empty() && !all.empty() && std::ranges::count(all, all.front()) == std::ssize(all)) {
    for (const auto& [name, tensor] : step_of(trace, 1).gradients) groups[name].push_back(&all.front());
  }
  return groups;
}

/// A rate that the user has made a rule for is judged by that rule alone.
bool judges_rates(const Criteria& criteria) {
  return criteria.threshold(metric::learning_rate).kind == Threshold::Kind::automatic;
}

std::optional<Diagnosis> other_options(const OptimizerGroup& own, const OptimizerGroup& due, const CheckInput& in) {
  Diagnosis fault{.pattern = Pattern::options, .step = 1};
  if (!own.kind.empty() && !due.kind.empty() && own.kind != due.kind) {
    fault.clues = {Clue::other_optimizer};
    fault.words = {{"own", own.optimizer}, {"due", due.optimizer}};
    fault.subject = own.optimizer;
    return fault;
  }
  for (const auto& [key, value] : own.options) {
    const auto other = due.options.find(key);
    if (other == due.options.end() || (key == "lr" && !judges_rates(in.criteria))) continue;
    if (!(std::abs(value - other->second) > tuned::same_number * std::abs(other->second))) continue;
    fault.clues = {key == "decoupled_weight_decay" ? Clue::other_weight_decay : Clue::other_option};
    if (key == "lr") fault.clues.push_back(Clue::other_first_rate);
    fault.words = {{"option", key},
                   {"own_optimizer", own.optimizer},
                   {"due_optimizer", due.optimizer},
                   {"side", std::string(name_of(value != 0 ? Side::candidate : Side::reference))}};
    fault.figures = {{"own", value}, {"due", other->second}};
    fault.subject = key;
    return fault;
  }
  return std::nullopt;
}

double peak_of(const OptimizerGroup& group) {
  double peak = 0;
  for (const auto& [step, rate] : group.rates) peak = std::max(peak, rate);
  return peak;
}

/// The step at which the rate is furthest from the reference's. Layouts round a schedule's length in their own ways,
/// so it may be anywhere between the reference's at the neighbouring points. The reference's schedule is taken to end
/// where it has come down to zero, or begins to rise again.
std::optional<std::int64_t> furthest_rate(const OptimizerGroup& own, const OptimizerGroup& due) {
  std::optional<std::int64_t> worst;
  double widest = tuned::alike_rates * peak_of(due);
  bool has_fallen = false;
  if (due.rates.size() < 3) return worst;
  for (auto at = std::next(due.rates.begin()); std::next(at) != due.rates.end(); ++at) {
    const double before = std::prev(at)->second;
    const auto [step, rate] = *at;
    if (has_fallen && (rate > before || before <= 0)) break;
    has_fallen = has_fallen || rate < before;
    if (!own.rates.contains(step)) continue;
    const auto [low, high] = std::minmax({before, rate, std::next(at)->second});
    const double value = std::max(own.rates.at(step), 0.0);
    if (const double off = std::max(low - value, value - std::max(high, 0.0)); off > widest) {
      widest = off;
      worst = step;
    }
  }
  return worst;
}

bool counts_steps(const OptimizerGroup& group) { return group.schedule == "steps" || group.schedule == "stray"; }
bool counts_calls(const OptimizerGroup& group) { return group.schedule.starts_with("calls"); }
bool is_constant(const OptimizerGroup& group) {
  return std::ranges::all_of(group.rates, [&](const auto& point) { return point.second == peak_of(group); });
}

bool have_one_clock(const OptimizerGroup& own, const OptimizerGroup& due) {
  return (counts_steps(own) && counts_steps(due)) || (counts_calls(own) && counts_calls(due));
}

std::optional<Diagnosis> other_schedule(const OptimizerGroup& own, const OptimizerGroup& due, const CheckInput& in) {
  Diagnosis fault{.pattern = Pattern::schedule, .step = in.candidate.last_step()};
  const auto step = furthest_rate(own, due);
  if (step && have_one_clock(own, due)) {
    fault.clues = {Clue::schedule_ahead, own.schedule == "stray" ? Clue::stray_scheduler : Clue::schedule_length};
    fault.words = {{"unit", counts_steps(own) ? "step" : "the script's call of the scheduler number"}};
    fault.figures = {{"at", static_cast<double>(*step)},
                     {"own", std::max(own.rates.at(*step), 0.0)},
                     {"due", std::max(due.rates.at(*step), 0.0)}};
    return fault;
  }
  const auto idles = [](const OptimizerGroup& one, const OptimizerGroup& other) {
    return one.schedule == "calls_to_come" && other.schedule == "steps" && !is_constant(other);
  };
  if (step || !(idles(own, due) || idles(due, own))) return std::nullopt;
  fault.clues = {Clue::scheduler_idle};
  fault.words = {{"side", std::string(name_of(idles(own, due) ? Side::candidate : Side::reference))}};
  return fault;
}

/// The metric `learning_rate` is that of the first group alone.
std::optional<Diagnosis> other_rate_taken(const OptimizerGroup& own, const OptimizerGroup& due,
                                          const Observations& earlier) {
  for (const auto& [step, rate] : own.taken) {
    const auto other = due.taken.find(step);
    if (other == due.taken.end() || !earlier.agrees_through(metric::learning_rate, step)) continue;
    if (std::abs(rate - other->second) > tuned::same_number * std::abs(other->second)) {
      return Diagnosis{.pattern = Pattern::schedule,
                       .clues = {Clue::other_rate_taken},
                       .step = step,
                       .figures = {{"own", rate}, {"due", other->second}}};
    }
  }
  return std::nullopt;
}

/// Whether the rates that lie ahead are known to be compared, or nothing says that they change.
bool is_read_ahead(const OptimizerGroup& own, const OptimizerGroup& due) {
  const auto stands = [](const OptimizerGroup& group) { return group.schedule != "unread" && is_constant(group); };
  return have_one_clock(own, due) || (stands(own) && stands(due));
}

/// Remembers each pair of groups, as thousands of tensors may share a few.
class GroupFaults {
 public:
  GroupFaults(const CheckInput& in, const Observations& earlier) : in_(in), earlier_(earlier) {}

  /// A tensor may be in several optimizers, and then must be as in one of the reference's.
  std::optional<Diagnosis> of(const OptimizerGroup* own, const std::vector<const OptimizerGroup*>& dues) {
    std::optional<Diagnosis> latest;
    for (const OptimizerGroup* due : dues) {
      const auto [known, fresh] = known_.try_emplace({own, due});
      if (fresh) known->second = compare(*own, *due);
      if (!known->second) return std::nullopt;
      if (!latest || known->second->step > latest->step) latest = known->second;
    }
    return latest;
  }

  std::optional<Remark> unknown_kind;
  bool has_unread_rates = false;

 private:
  std::optional<Diagnosis> compare(const OptimizerGroup& own, const OptimizerGroup& due) {
    if (auto fault = other_options(own, due, in_)) return fault;
    if ((own.kind.empty() || due.kind.empty()) && own.optimizer != due.optimizer)
      unknown_kind = {Topic::unknown_optimizer, own.optimizer, due.optimizer};
    if (!judges_rates(in_.criteria) || !in_.evidence.candidate->finished()) return std::nullopt;
    has_unread_rates = has_unread_rates || !is_read_ahead(own, due);
    const auto taken = other_rate_taken(own, due, earlier_);
    return taken ? taken : other_schedule(own, due, in_);
  }

  const CheckInput& in_;
  const Observations& earlier_;
  std::map<std::pair<const OptimizerGroup*, const OptimizerGroup*>, std::optional<Diagnosis>> known_;
};

/// For a fault that an earlier rank does not have.
void add_rank(Diagnosis& fault, const OptimizerGroup* group, const Trace& trace) {
  const auto has_it = [&](const RankTrace& rank) {
    return std::ranges::any_of(rank.facts.options, [&](const OptimizerGroup& each) { return &each == group; });
  };
  const int rank = std::ranges::find_if(trace.ranks, has_it)->rank;
  if (rank == 0) return;
  fault.clues.push_back(Clue::on_a_later_rank);
  fault.rank = rank;
}

/// An option such as a second moment's rate does nothing in the first update. The runs part where it begins to act.
std::int64_t step_of_effect(const Observations& earlier) {
  if (!earlier.has_failed(metric::parameters)) return 1;
  const auto step = earlier.metrics.at(metric::parameters).first_bad_step.value_or(0);
  return step > 1 && earlier.agrees_through(metric::gradients, step) ? step : 1;
}

}  // namespace

/// A few steps in 16 bits cannot show a weight decay or a second moment, and no few steps show the end of a schedule.
Observations check_options(const CheckInput& in, const Observations& earlier) {
  if (in.criteria.is_off(metric::options) || in.steps.empty()) return {};
  if (in.reference.fact(&Facts::options).empty() && in.candidate.fact(&Facts::options).empty()) return {};
  Observations found;
  const GroupsByTensor dues = groups_by_tensor(in.reference);
  GroupFaults faults(in, earlier);
  std::optional<Diagnosis> first;
  std::size_t compared = 0;
  std::size_t wrong = 0;
  for (const auto& [name, groups] : groups_by_tensor(in.candidate)) {
    if (!dues.contains(name)) continue;
    ++compared;
    std::optional<Diagnosis> fault;
    for (auto own = groups.begin(); own != groups.end() && !fault; ++own) {
      fault = faults.of(*own, dues.at(name));
      if (fault && own != groups.begin()) add_rank(*fault, *own, in.candidate);
    }
    if (!fault) continue;
    ++wrong;
    if (!first || fault->step < first->step) first = fault;
    if (fault->clues == first->clues && fault->subject == first->subject && fault->figures == first->figures &&
        fault->rank == first->rank)
      first->tensors.push_back(name);
  }
  if (compared == 0) {
    found.leave_out(Topic::options_unplaced);
    return found;
  }
  if (faults.unknown_kind) found.left_out.push_back(*faults.unknown_kind);
  if (faults.has_unread_rates) found.leave_out(Topic::rates_ahead, in.candidate.last_step());
  if (first && first->pattern == Pattern::options) first->step = step_of_effect(earlier);
  found.metrics[metric::options] = count_report(first ? first->step : 1, compared, wrong);
  if (!first) return found;
  first->metric = metric::options;
  first->tensors_in_all = static_cast<std::int64_t>(compared);
  found.bad_tensors[metric::options] = first->tensors;
  found.proofs.push_back(*std::move(first));
  return found;
}

}  // namespace gradgate
