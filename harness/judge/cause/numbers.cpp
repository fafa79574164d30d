#include "judge/cause/numbers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "judge/evidence/constants.hpp"

namespace gradgate {
namespace {

bool are_alike(double own, double due) { return std::abs(own - due) <= tuned::same_number * std::abs(due); }

std::set<double> counts_of_layout(const Trace& trace, std::int64_t step) {
  const auto ranks = static_cast<double>(trace.ranks.size());
  const auto found = trace.ranks.front().steps.find(step);
  if (found == trace.ranks.front().steps.end() || found->second.passes.empty()) return {ranks};
  const auto passes = static_cast<double>(found->second.passes.size());
  const auto rows = static_cast<double>(found->second.passes.front());
  return {ranks, passes, rows, ranks * passes, passes * rows};
}

std::vector<std::size_t> behind_option(const Study& study, const std::string& option) {
  const auto use = std::ranges::find(study.uses, option, &NumberUse::option);
  return use == study.uses.end() ? std::vector<std::size_t>{} : use->numbers;
}

/// These numbers, and those that they are computed from, as far as `passes` lets through.
std::set<std::size_t> reach(const Study& study, std::vector<std::size_t> waiting, const auto& passes) {
  std::set<std::size_t> found;
  while (!waiting.empty()) {
    const std::size_t at = waiting.back();
    waiting.pop_back();
    if (passes(at) && found.insert(at).second) std::ranges::copy(study.numbers[at].inputs, std::back_inserter(waiting));
  }
  return found;
}

}  // namespace

NumberWalk::NumberWalk(const Trace& reference, const Trace& candidate, std::int64_t step, std::size_t rank)
    : rank_(candidate.ranks.at(rank).rank), own_(candidate.ranks.at(rank).study), due_(reference.ranks.front().study) {
  for (const PythonNumber& number : due_.numbers) all_due_.emplace(number.name, number.value);
  if (auto counts = counts_of_layout(candidate, step); counts != counts_of_layout(reference, step))
    of_layout_ = std::move(counts);
}

/// A counter takes many values, so a name that is among the `nearest` is compared only with those.
NumberWalk::Likeness NumberWalk::likeness(std::size_t at, const Values& nearest) const {
  const PythonNumber& number = own_.numbers[at];
  if (number.in_set_up && of_layout_.contains(number.value)) return Likeness::same;
  const auto is_alike = [&](const Values::value_type& due) { return are_alike(number.value, due.second); };
  const auto [first, end] = (nearest.contains(number.name) ? nearest : all_due_).equal_range(number.name);
  if (first != end) return std::any_of(first, end, is_alike) ? Likeness::same : Likeness::other_value;
  const auto is_passed_on = [&](std::size_t input) { return own_.numbers[input].value == number.value; };
  if (const auto input = std::ranges::find_if(number.inputs, is_passed_on); input != number.inputs.end())
    return likeness(*input, nearest) == Likeness::same ? Likeness::same : Likeness::new_name;
  const bool is_telling = number.value != std::round(number.value);  // Any program has a 0, a 1 and an 8.
  return is_telling && std::ranges::any_of(all_due_, is_alike) ? Likeness::same : Likeness::new_name;
}

/// A number with a new name may be a step of a harmless rewrite, so it counts only where it is used, and only if it
/// is no size: a wrong size seldom runs.
std::optional<Source> NumberWalk::descend(const Indices& starts, const Values& nearest) const {
  const auto open = reach(own_, starts, [&](std::size_t at) { return likeness(at, nearest) != Likeness::same; });
  auto first = std::ranges::find(open, Likeness::other_value, [&](std::size_t at) { return likeness(at, nearest); });
  if (first == open.end()) {
    first = std::ranges::find_if(
        open, [&](std::size_t at) { return std::ranges::count(starts, at) > 0 && !own_.numbers[at].is_count; });
  }
  if (first == open.end()) return std::nullopt;
  Source source = source_at(own_.sites[own_.numbers[*first].site], Source::Seen::number, false);
  source.operation = fmt::format("{:.6g}", own_.numbers[*first].value);
  source.rank = rank_;
  return source;
}

std::optional<Source> NumberWalk::from_option(const std::string& option) const {
  const Indices due = behind_option(due_, option);
  const auto is_computed_here = [&](std::size_t at) {
    return std::ranges::any_of(own_.numbers, [&](const PythonNumber& own) {
      return own.name == due_.numbers[at].name && are_alike(own.value, due_.numbers[at].value);
    });
  };
  if (!due.empty() && std::ranges::all_of(due, is_computed_here)) return std::nullopt;  // It only did not arrive.
  Values nearest;
  for (const std::size_t at : reach(due_, due, [](std::size_t) { return true; }))
    nearest.emplace(due_.numbers[at].name, due_.numbers[at].value);
  return descend(behind_option(own_, option), nearest);
}

NumberWalk::Indices NumberWalk::read_on(const Site& site) const {
  const auto use = std::ranges::find_if(own_.uses, [&](const NumberUse& each) {
    return each.option.empty() && each.site >= 0 && own_.sites[static_cast<std::size_t>(each.site)] == site;
  });
  return use == own_.uses.end() ? Indices{} : use->numbers;
}

std::optional<Source> NumberWalk::from_line(const Site& site) const { return descend(read_on(site), {}); }

bool NumberWalk::reads_new_number(const Site& site) const {
  return std::ranges::any_of(read_on(site), [&](std::size_t at) { return likeness(at, {}) != Likeness::same; });
}

std::optional<Source> NumberWalk::where_rate_is_set() const {
  const auto use = std::ranges::find(own_.uses, "lr", &NumberUse::option);
  if (use == own_.uses.end() || use->site < 0) return std::nullopt;
  return source_at(own_.sites[static_cast<std::size_t>(use->site)], Source::Seen::rate, false);
}

}  // namespace gradgate
