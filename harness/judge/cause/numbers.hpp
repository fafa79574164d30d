#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/trace.hpp"

namespace gradgate {

/// Goes back through the numbers that the user's Python computed in a followed run, to the first that differs.
class NumberWalk {
 public:
  NumberWalk(const Trace& reference, const Trace& candidate, std::int64_t step, std::size_t rank = 0);

  /// From an optimizer's option that is known to differ.
  [[nodiscard]] std::optional<Source> from_option(const std::string& option) const;
  /// From a line whose operator makes something else of the same tensors.
  [[nodiscard]] std::optional<Source> from_line(const Site& site) const;
  /// Whether a line reads a number that the reference does not have, which may be right.
  [[nodiscard]] bool reads_new_number(const Site& site) const;
  /// The line that last set the learning rate, or made its scheduler.
  [[nodiscard]] std::optional<Source> where_rate_is_set() const;

 private:
  enum class Likeness : std::uint8_t { same, new_name, other_value };
  using Indices = std::vector<std::size_t>;
  using Values = std::multimap<std::string, double>;

  [[nodiscard]] Indices read_on(const Site& site) const;
  [[nodiscard]] Likeness likeness(std::size_t at, const Values& nearest) const;
  [[nodiscard]] std::optional<Source> descend(const Indices& starts, const Values& nearest) const;

  int rank_;
  const Study& own_;
  const Study& due_;
  Values all_due_;
  std::set<double> of_layout_;  ///< The counts of ranks, passes and rows that differ between the runs by design.
};

}  // namespace gradgate
