#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "model/trace.hpp"

/// What the operators of a followed step made, and whether the other run ever had the same values.
namespace gradgate {

/// What a result depends on. Each tier feeds only itself and later ones.
enum class Tier : std::uint8_t { input, forward, backward, update };

enum class Match : std::uint8_t {
  none,
  unknown,    ///< The other run has nothing of its size to compare with.
  reordered,  ///< It has these values in another order.
  in_sum,     ///< Added up over the micro-batches and ranks, element by element, they are the other run's.
  same,
};

/// How far round-off moves the marks of a result.
struct Rounding {
  double scattered = 0;  ///< Relative, of each element by itself.
  double common = 0;     ///< Of all elements alike.
};

/// So much that round-off is no longer in question.
Rounding widened(Rounding rounding);

/// Which rows the ranks and passes of a run have.
struct RowSharing {
  std::vector<int> groups;       ///< Ranks with the same entry share their rows, as under tensor parallelism.
  bool is_alike_in_all = false;  ///< The gate has given every micro-batch the same ones.
};

class Values {
 public:
  struct Node {
    const OperatorResult* result = nullptr;
    const Site* site = nullptr;  ///< Null for the plumbing of autograd, DDP and FSDP.
    std::string line;            ///< Its site by text alone, which another checkout shares.
    std::vector<const Site*> callers;
    int rank = 0;
    std::vector<std::size_t> inputs;
    Tier tier = Tier::input;
    bool is_joined = false;  ///< It comes from a collective in the forward pass.
    int occurrence = 0;      ///< Of this operation on this line, in its pass.
    std::size_t group = 0;   ///< The same result in all micro-batches and ranks.
  };

  Values(const Trace& trace, RowSharing rows);

  /// Prepares the comparison of two runs. If they are `aligned`, each pass has its twin, and nothing is added up.
  static void pair(Values& candidate, Values& reference, bool aligned);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<std::size_t>& group_of(std::size_t at) const { return groups_[nodes_[at].group]; }
  /// The sinks of this kind that have one of these names. All of them if none has.
  [[nodiscard]] std::vector<std::size_t> sinks(Sink::Kind kind, const std::vector<std::string>& names = {}) const;
  /// Over all passes and ranks, with a loss that ranks share counted once.
  [[nodiscard]] double total_loss() const { return total_loss_; }
  [[nodiscard]] bool has_line(const std::string& line) const { return counts_.contains(line); }
  /// Whether the step goes through a line of the user's with this text, be it only as a call.
  [[nodiscard]] bool has_text(const std::string& text) const { return texts_.contains(text); }
  /// How often a pass makes the operation of `node` on its line.
  [[nodiscard]] int occurrences(const Node& node) const;

  /// How much larger an operator's result is than its first input.
  [[nodiscard]] double gain_of(const Node& node) const;
  [[nodiscard]] bool only_moves(const Node& node) const;

  [[nodiscard]] Match match(std::size_t at, const Values& other, Rounding rounding) const;

 private:
  /// One way to look at a result: by itself or with its group, whole or without its padding.
  struct View {
    Marks marks;
    bool has_order = true;
    bool is_sum = false;     ///< Only the marks that are linear mean anything.
    bool any_count = false;  ///< Padding adds only zeros to it.
    bool is_total = false;
  };
  using Operation = std::tuple<std::string, std::string, bool>;  ///< A line, a name, and whether it is backward.

  static Operation operation_of(const Node& node);
  void add_rank(const RankTrace& rank);
  void make_views(const Values& other, double gradient_scale);
  [[nodiscard]] std::vector<View> views_of_total(const std::vector<std::size_t>& members, double scale) const;
  [[nodiscard]] Match find(const View& view, Rounding rounding) const;
  void count_losses();

  RowSharing rows_;
  std::vector<Node> nodes_;
  std::vector<std::vector<std::size_t>> groups_;
  std::vector<std::pair<const Sink*, std::size_t>> sinks_;
  std::map<Operation, int> occurrences_;
  std::set<std::string> texts_;
  double ranks_ = 0;
  double passes_ = 0;
  double replicas_ = 1;  ///< The ranks that have each loss.
  double total_loss_ = 0;
  bool aligned_ = false;

  std::vector<std::vector<View>> views_;
  std::multimap<double, const View*> by_sizes_;
  std::multimap<std::pair<double, double>, const View*> by_count_and_sum_;
  std::map<std::string, std::set<double>> counts_;  ///< By line.
};

}  // namespace gradgate
