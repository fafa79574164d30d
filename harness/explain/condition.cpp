#include "explain/condition.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/dynamic_bitset.hpp>
#include <functional>
#include <set>

namespace gradgate {
namespace {

using CellSet = boost::dynamic_bitset<>;

/// A test of one axis, and the cells that meet it.
struct Clause {
  std::string text;
  CellSet red;
  CellSet green;
};

std::string spelled(const Json& value) { return value.is_string() ? value.get<std::string>() : dump_json(value); }

class ConditionSearch {
 public:
  ConditionSearch(const std::vector<std::string>& axes, const std::vector<const Json*>& red,
                  const std::vector<const Json*>& green)
      : red_(red), green_(green) {
    for (const auto& axis : axes) add_clauses(axis);
  }

  /// Up to two alternatives of up to three clauses each: anything longer explains nothing.
  [[nodiscard]] std::string find() const {
    CellSet unexplained = ~CellSet(red_.size());
    std::vector<std::string> alternatives;
    while (unexplained.any() && alternatives.size() < 2) {
      Clause best{.red = CellSet(red_.size())};
      for (int length = 1; length <= 3 && best.red != unexplained; ++length) {
        extend({"", unexplained, ~CellSet(green_.size())}, 0, length, best);
      }
      if (best.red.none()) break;
      unexplained -= best.red;
      alternatives.push_back(best.text);
    }
    return unexplained.any() ? "" : fmt::format("{}", fmt::join(alternatives, ", or when "));
  }

 private:
  void add_clause(const std::string& axis, std::string text, const std::function<bool(const Json&)>& holds) {
    Clause clause{.text = std::move(text)};
    for (const Json* cell : red_) clause.red.push_back(holds(cell->value(axis, Json())));
    for (const Json* cell : green_) clause.green.push_back(holds(cell->value(axis, Json())));
    if (clause.red.any() && !clause.green.all()) clauses_.push_back(std::move(clause));
  }

  void add_clauses(const std::string& axis) {
    std::set<Json> values;
    for (const auto* cells : {&red_, &green_}) {
      for (const Json* cell : *cells) values.insert(cell->value(axis, Json()));
    }
    values.erase(Json());
    if (values.size() > 40) return;  // A seed, say.
    const auto is_number = [](const Json& value) { return value.is_number(); };
    // In order of preference: "world_size > 1" is the likelier truth where "world_size = 2" fits as well.
    for (const Json& bound : values) {
      if (!std::ranges::all_of(values, is_number)) break;
      add_clause(axis, fmt::format("{} > {}", axis, spelled(bound)),
                 [&](const Json& value) { return value.is_number() && value > bound; });
    }
    for (const Json& choice : values) {
      add_clause(axis, fmt::format("{} = {}", axis, spelled(choice)),
                 [&](const Json& value) { return value == choice; });
    }
    for (const Json& choice : values) {
      add_clause(axis, fmt::format("{} ≠ {}", axis, spelled(choice)),
                 [&](const Json& value) { return value != choice; });
    }
  }

  void extend(const Clause& so_far, std::size_t from, int length, Clause& best) const {
    for (std::size_t i = from; i < clauses_.size(); ++i) {
      Clause next{.red = so_far.red & clauses_[i].red};
      if (next.red.count() <= best.red.count()) continue;
      next.green = so_far.green & clauses_[i].green;
      next.text = (so_far.text.empty() ? "" : so_far.text + " and ") + clauses_[i].text;
      if (next.green.none()) {
        best = std::move(next);
      } else if (length > 1) {
        extend(next, i + 1, length - 1, best);
      }
    }
  }

  const std::vector<const Json*>& red_;
  const std::vector<const Json*>& green_;
  std::vector<Clause> clauses_;
};

}  // namespace

std::string separating_condition(const std::vector<std::string>& axes, const std::vector<const Json*>& red,
                                 const std::vector<const Json*>& green) {
  return green.empty() ? "" : ConditionSearch(axes, red, green).find();
}

}  // namespace gradgate
