#include "scenario/pairwise.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace gradgate {
namespace {

/// Takes each pair that is not covered yet, and completes it with the values that cover the most others. The search
/// backtracks, so a pair is given up only when no allowed combination holds it.
class PairCover {
 public:
  PairCover(const std::vector<std::size_t>& sizes, const std::function<bool(const Combination&)>& allowed)
      : sizes_(sizes), allowed_(allowed) {}

  std::vector<Combination> run() {
    for (std::size_t a = 0; a < sizes_.size(); ++a) {
      for (std::size_t b = a + 1; b < sizes_.size(); ++b) {
        for (std::size_t i = 0; i < sizes_[a] * sizes_[b]; ++i) cover({a, i / sizes_[b], b, i % sizes_[b]});
      }
    }
    std::ranges::sort(chosen_);
    return chosen_;
  }

 private:
  using Pair = std::array<std::size_t, 4>;  ///< An axis and its value, then a later axis and its value.
  static constexpr std::size_t unset = SIZE_MAX;

  static Pair pair_of(const Combination& values, std::size_t a, std::size_t b) {
    return a < b ? Pair{a, values[a], b, values[b]} : Pair{b, values[b], a, values[a]};
  }

  void cover(const Pair& pair) {
    if (covered_.contains(pair)) return;
    Combination values(sizes_.size(), unset);
    values[pair[0]] = pair[1];
    values[pair[2]] = pair[3];
    if (!complete(values)) {
      impossible_.insert(pair);
      return;
    }
    for (std::size_t a = 0; a < values.size(); ++a) {
      for (std::size_t b = a + 1; b < values.size(); ++b) covered_.insert(pair_of(values, a, b));
    }
    chosen_.push_back(values);
  }

  bool complete(Combination& values) {
    const auto axis = static_cast<std::size_t>(std::ranges::find(values, unset) - values.begin());
    if (axis == values.size()) {
      if (refused_.contains(values)) return false;
      if (allowed_(values)) return true;
      refused_.insert(values);
      return false;
    }
    std::vector<std::pair<int, std::size_t>> ranked;
    for (std::size_t value = 0; value < sizes_[axis]; ++value) {
      values[axis] = value;
      int repeated = 0;
      bool possible = true;
      for (std::size_t other = 0; other < values.size(); ++other) {
        if (other == axis || values[other] == unset) continue;
        repeated += covered_.contains(pair_of(values, axis, other)) ? 1 : 0;
        possible = possible && !impossible_.contains(pair_of(values, axis, other));
      }
      if (possible) ranked.emplace_back(repeated, value);
    }
    std::ranges::sort(ranked);
    for (const auto& [repeated, value] : ranked) {
      values[axis] = value;
      if (complete(values)) return true;
    }
    values[axis] = unset;
    return false;
  }

  const std::vector<std::size_t>& sizes_;
  const std::function<bool(const Combination&)>& allowed_;
  std::set<Pair> covered_;
  std::set<Pair> impossible_;
  std::set<Combination> refused_;
  std::vector<Combination> chosen_;
};

}  // namespace

std::vector<Combination> cover_pairs(const std::vector<std::size_t>& sizes,
                                     const std::function<bool(const Combination&)>& allowed) {
  return PairCover(sizes, allowed).run();
}

}  // namespace gradgate
