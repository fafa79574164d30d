#pragma once

#include "judge/cause/walk.hpp"

namespace gradgate {

/// The lines that only the candidate runs, and which of them a difference comes from.
class Changes {
 public:
  using Node = Values::Node;

  Changes(const Values& candidate, const Values& reference) : candidate_(candidate), reference_(reference) {}

  [[nodiscard]] bool is_new(const Node& node) const;
  /// Whether a new line is no step of a longer rewrite, which the values cannot tell from a wrong line.
  [[nodiscard]] bool stands_alone(const Node& root, const Walk& walk) const;
  /// The new line that makes what `next` is given.
  [[nodiscard]] const Node* changed_line_before(const Node& next) const;
  /// Unchanged code differs because of what it is given: by a call that has changed, by the last changed line before,
  /// or by an earlier one whose effect was too faint on the way.
  [[nodiscard]] const Site* behind(const Node& node, const Walk& walk) const;

 private:
  [[nodiscard]] const Site* changed_site(const Node& node) const;
  [[nodiscard]] const Site* first_change_that_spreads(const Walk& walk) const;

  const Values& candidate_;
  const Values& reference_;
};

}  // namespace gradgate
