#pragma once

#include <optional>
#include <set>
#include <vector>

#include "judge/cause/values.hpp"

namespace gradgate {

/// A result that differs, though what it is made from does not.
struct Root {
  std::size_t at = 0;
  bool certain = false;
  bool is_clear = true;  ///< It is far beyond round-off.
};

/// Goes back from a wrong tensor through the results that the other run never had. One that it did have ends the walk,
/// so code that was rewritten without harm is passed by.
class Walk {
 public:
  Walk(const Values& own, const Values& other, Rounding rounding, bool aligned);

  /// From the losses if they differ, and else from the `wrong` gradients.
  [[nodiscard]] std::optional<Root> from_gradients(const std::vector<std::string>& wrong) const;
  /// From the `wrong` weights after an update whose gradients are right.
  [[nodiscard]] std::optional<Root> from_weights(const std::vector<std::string>& wrong) const;

  [[nodiscard]] bool agrees(std::size_t at) const { return match(at) >= Match::in_sum; }
  [[nodiscard]] bool may_be_a_right_part(std::size_t at) const;

 private:
  using Nodes = std::set<std::size_t>;

  /// The results of one tier that lead to some others and do not agree, and those of earlier tiers that feed them.
  struct Reach {
    Nodes within;
    Nodes earlier;
  };

  [[nodiscard]] Match match(std::size_t at) const;
  [[nodiscard]] bool differs(std::size_t at) const;
  [[nodiscard]] Nodes open_among(const std::vector<std::size_t>& nodes) const;
  [[nodiscard]] bool is_bucket(std::size_t at) const;
  [[nodiscard]] Reach reach(const Nodes& starts) const;
  [[nodiscard]] std::optional<std::size_t> earliest(const Nodes& nodes) const;
  [[nodiscard]] Nodes twins_of(std::size_t at) const;
  [[nodiscard]] std::optional<Root> descend(const Nodes& starts, Tier lowest) const;
  [[nodiscard]] Root settle(std::size_t at, const Reach& feeding) const;
  [[nodiscard]] bool is_used_harmlessly(std::size_t at) const;

  const Values& own_;
  const Values& other_;
  Rounding rounding_;
  bool aligned_;
  std::vector<std::vector<std::size_t>> users_;
  mutable std::vector<std::optional<Match>> matches_;
};

}  // namespace gradgate
