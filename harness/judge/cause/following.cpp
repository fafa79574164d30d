#include "judge/cause/following.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "judge/cause/changes.hpp"
#include "judge/cause/numbers.hpp"
#include "judge/cause/silent_lines.hpp"
#include "judge/cause/walk.hpp"
#include "judge/evidence/allowance.hpp"
#include "judge/evidence/constants.hpp"

namespace gradgate {
namespace {

using Node = Values::Node;

/// An empty one for a rank that did not get there.
const RankStep& step_on(const RankTrace& rank, std::int64_t step) {
  static const RankStep none;
  const auto found = rank.steps.find(step);
  return found == rank.steps.end() ? none : found->second;
}

/// Whether each rank of both runs has the same rows in the same micro-batches.
bool are_aligned(const FollowedStep& followed) {
  const auto split_of = [&](const RankTrace& rank) {
    const RankStep& step = step_on(rank, followed.step);
    return std::pair(step.rows, step.passes);
  };
  return std::ranges::equal(followed.reference.ranks, followed.candidate.ranks, {}, split_of, split_of);
}

RowSharing sharing_of(const Trace& trace, const FollowedStep& followed) {
  std::vector<std::vector<std::string>> rows;
  std::ptrdiff_t total = 0;
  for (const RankTrace& rank : trace.ranks) total += std::ssize(rows.emplace_back(step_on(rank, followed.step).rows));
  std::vector<int> groups;
  for (const auto& own : rows) {
    // Where all have the same rows, only their number tells how many ranks share each.
    const auto group = followed.rows_in_all > 0
                           ? std::ssize(groups) / std::max<std::ptrdiff_t>(1, total / followed.rows_in_all)
                           : std::ranges::find(rows, own) - rows.begin();
    groups.push_back(static_cast<int>(group));
  }
  return {groups, followed.rows_in_all > 0};
}

Rounding rounding_of(const FollowedStep& followed) {
  const double unit = round_off(followed.precision);
  if (is_low(followed.precision)) return {tuned::output_roundings * unit, unit};
  const double scattered = std::max(followed.tolerance, tuned::mark_roundings * unit);
  return {scattered, scattered / tuned::least_jump};
}

class Following {
 public:
  explicit Following(const FollowedStep& followed)
      : followed_(followed),
        aligned_(are_aligned(followed)),
        candidate_(followed.candidate, sharing_of(followed.candidate, followed)),
        reference_(followed.reference, sharing_of(followed.reference, followed)),
        changes_(candidate_, reference_),
        numbers_(followed.reference, followed.candidate, followed.step) {
    Values::pair(candidate_, reference_, aligned_);
  }

  [[nodiscard]] std::optional<Lead> find() const {
    if (candidate_.nodes().empty() || reference_.nodes().empty()) return std::nullopt;
    // A difference may creep over the allowance far from where it sets in at once.
    std::optional<Lead> first;
    Rounding rounding = rounding_of(followed_);
    for (int widening = 0; widening <= (is_low(followed_.precision) ? 0 : tuned::most_widenings); ++widening) {
      const Walk walk(candidate_, reference_, rounding, aligned_);
      const auto own = root_of(walk);
      auto lead = lead_from(own, walk, root_of(Walk(reference_, candidate_, rounding, aligned_)));
      if (widening == 0) first = lead;
      if (!own || own->is_clear) return own && lead ? lead : first;
      rounding = widened(rounding);
    }
    return first;
  }

 private:
  [[nodiscard]] std::optional<Lead> lead_from(const std::optional<Root>& own, const Walk& walk,
                                              const std::optional<Root>& theirs) const {
    if (theirs && is_left_out(reference_.nodes()[theirs->at], own)) {
      if (auto lead = where_left_out(*theirs, own, walk)) return lead;
    }
    if (followed_.factor && (!own || only_passes_factor_on(candidate_.nodes()[own->at]))) return where_scaled();
    if (!own) return std::nullopt;

    const Node& node = worst_twin(first_gradient_from(own->at));
    using enum Source::Seen;
    const auto seen = node.result->is_given       ? given
                      : node.tier == Tier::update ? update
                      : node.result->backward     ? gradient
                                                  : values;
    const bool lacks_an_input = theirs && reference_.nodes()[theirs->at].result->is_given;
    const Node& root = worst_twin(own->at);
    const bool stands_alone = changes_.is_new(root) ? changes_.stands_alone(root, walk) : !aligned_;
    const bool certain =
        own->certain && !lacks_an_input && stands_alone && (aligned_ || !walk.may_be_a_right_part(own->at));
    Lead lead = lead_to(node, seen, certain, theirs ? &reference_.nodes()[theirs->at] : nullptr);
    return aligned_ ? moved_to_change(lead, node, walk) : lead;
  }

  /// Between programs a line may be right, and be given something wrong: a number that Python has computed, or a
  /// tensor whose change did not show.
  [[nodiscard]] Lead moved_to_change(Lead lead, const Node& node, const Walk& walk) const {
    auto change = numbers_.from_line(*node.site);
    const Site* const site = change || changes_.is_new(node) ? nullptr : changes_.behind(node, walk);
    if (site != nullptr) change = source_at(*site, Source::Seen::changed, false);
    if (!change || (change->file == node.site->file && change->line == node.site->line)) {
      lead.source.certain = lead.source.certain && !numbers_.reads_new_number(*node.site);
      return lead;
    }
    const Source found = std::exchange(lead.source, *std::move(change));
    lead.source.library = CodeLine{found.file, found.line, found.text};
    if (site != nullptr) lead.source.operation = found.operation;
    lead.source.rank = found.rank;
    return lead;
  }

  [[nodiscard]] std::optional<Root> root_of(const Walk& walk) const {
    return followed_.in_update ? walk.from_weights(followed_.wrong) : walk.from_gradients(followed_.wrong);
  }

  /// What a new backward function works out from saved tensors has no twin, right or wrong. Only its gradient has.
  [[nodiscard]] std::size_t first_gradient_from(std::size_t root) const {
    const auto& nodes = candidate_.nodes();
    std::set<std::size_t> made_from{root};
    for (std::size_t at = root; at < nodes.size(); ++at) {
      const auto is_made_from = [&](std::size_t input) { return made_from.contains(input); };
      if (at != root && std::ranges::none_of(nodes[at].inputs, is_made_from)) continue;
      if (!nodes[at].result->backward || !changes_.is_new(nodes[at])) break;
      if (nodes[at].tier >= Tier::backward) return at;
      made_from.insert(at);
    }
    return root;
  }

  /// The reference's result of the same operation, on the same rank and in the same pass if it has those.
  [[nodiscard]] const Node* counterpart(const Node& own) const {
    const Node* found = nullptr;
    for (const Node& node : reference_.nodes()) {
      if (node.line != own.line || node.occurrence != own.occurrence || node.result->backward != own.result->backward ||
          node.result->operation != own.result->operation)
        continue;
      if (found == nullptr || (node.rank == own.rank && node.result->pass == own.result->pass)) found = &node;
    }
    return found;
  }

  /// Between layouts only a total is known to differ. This is its part that is least like the reference.
  [[nodiscard]] const Node& worst_twin(std::size_t at) const {
    const Node* const due = aligned_ ? nullptr : counterpart(candidate_.nodes()[at]);
    if (due == nullptr) return candidate_.nodes()[at];
    return candidate_.nodes()[std::ranges::max(candidate_.group_of(at), {}, [&](std::size_t twin) {
      return std::abs(candidate_.gain_of(candidate_.nodes()[twin]) - reference_.gain_of(*due));
    })];
  }

  /// Whether the reference first differs by an operation that the candidate lacks, whose own first difference is then
  /// only the next thing that both do.
  [[nodiscard]] bool is_left_out(const Node& theirs, const std::optional<Root>& own) const {
    if (reference_.occurrences(theirs) <= candidate_.occurrences(theirs)) return false;
    if (!own) return true;
    const Node& node = candidate_.nodes()[own->at];
    return node.line != theirs.line && candidate_.occurrences(node) <= reference_.occurrences(node);
  }

  /// Autograd detaches a result that it keeps for the backward pass, and the gradient still goes through that.
  [[nodiscard]] bool only_saves(const Node& cut) const {
    if (cut.inputs.empty()) return false;
    const Node& made = candidate_.nodes()[cut.inputs.front()];
    return made.line == cut.line && std::ranges::any_of(candidate_.nodes(), [&](const Node& node) {
             return node.rank == made.rank && node.result->backward && node.result->forward_id == made.result->id;
           });
  }

  /// The one line at which only the candidate takes a tensor out of autograd's sight.
  [[nodiscard]] const Node* new_cut() const {
    const Node* cut = nullptr;
    for (const Node& node : candidate_.nodes()) {
      if (!node.result->cuts || node.site == nullptr || candidate_.occurrences(node) <= reference_.occurrences(node) ||
          only_saves(node))
        continue;
      if (cut != nullptr && cut->line != node.line) return nullptr;
      if (cut == nullptr) cut = &node;
    }
    return cut;
  }

  [[nodiscard]] std::optional<Lead> where_left_out(const Root& root, const std::optional<Root>& own,
                                                   const Walk& walk) const {
    const Node& theirs = reference_.nodes()[root.at];
    const auto& nodes = candidate_.nodes();
    if (const Node* cut = theirs.tier == Tier::backward ? new_cut() : nullptr)
      return lead_to(*cut, Source::Seen::cut, true, &theirs);

    const auto same_line = std::ranges::find(nodes, theirs.line, &Node::line);
    const Node* at = same_line == nodes.end() ? nullptr : &*same_line;
    if (at == nullptr && own) at = changes_.changed_line_before(nodes[own->at]);
    if (at == nullptr && !own) return std::nullopt;
    const bool certain =
        at != nullptr && root.certain && (changes_.is_new(*at) || (!aligned_ && !theirs.result->backward));
    const auto does_it_too = [&](const Node& node) {
      return at != nullptr && changes_.is_new(*at) && node.line == at->line &&
             node.result->operation == theirs.result->operation;
    };
    if (own && std::ranges::any_of(nodes, does_it_too)) return lead_to(*at, Source::Seen::values, certain, &theirs);
    Lead lead = lead_to(at != nullptr ? *at : nodes[own->at], Source::Seen::left_out, certain, &theirs);
    const auto twin =
        at == nullptr && aligned_ ? idle_twin(*theirs.site, *nodes[own->at].site, candidate_) : std::nullopt;
    if (twin) lead.source = source_at(*twin, Source::Seen::left_out, false);
    lead.source.reference =
        theirs.site->library.value_or(CodeLine{theirs.site->file, theirs.site->line, theirs.site->text});
    lead.source.operation = theirs.result->operation;
    return at == nullptr && aligned_ && !twin ? moved_to_change(lead, nodes[own->at], walk) : lead;
  }

  /// Whether this is a clip or the like, which is given gradients that have the factor already.
  [[nodiscard]] bool only_passes_factor_on(const Node& node) const {
    const Node* const due = counterpart(node);
    return node.tier == Tier::update && due != nullptr &&
           !is_factor(candidate_.gain_of(node) / reference_.gain_of(*due));
  }

  [[nodiscard]] bool is_factor(double gain) const {
    return std::abs((gain / followed_.factor.value()) - 1) < tuned::ratio_tolerance;
  }

  /// The user's own sum over the ranks, as in a hook of DDP's, where each rank's loss is a mean already.
  [[nodiscard]] const Node* sum_without_mean() const {
    const auto ranks =
        static_cast<double>(followed_.candidate.ranks.size()) / static_cast<double>(followed_.reference.ranks.size());
    if (aligned_ || !is_factor(ranks) || !is_factor(candidate_.total_loss() / reference_.total_loss())) return nullptr;
    const auto nodes = std::views::reverse(candidate_.nodes());
    const auto last = std::ranges::find_if(
        nodes, [](const Node& node) { return node.tier >= Tier::backward && node.result->operation == "allreduce_"; });
    return last == nodes.end() || last->site == nullptr ? nullptr : &*last;
  }

  /// Every value is the reference's but for a factor, and a division that is missing has no line.
  [[nodiscard]] std::optional<Lead> where_scaled() const {
    if (const Node* sum = sum_without_mean()) return lead_to(*sum, Source::Seen::summed, false);
    const auto losses = candidate_.sinks(Sink::Kind::loss);
    const auto& nodes = candidate_.nodes();
    if (losses.empty() || nodes[losses.front()].site == nullptr) return std::nullopt;
    const Node* last_scaling = nullptr;
    for (const Node* node = &nodes[losses.front()]; !node->inputs.empty(); node = &nodes[node->inputs.front()]) {
      if (node->site == nullptr || nodes[node->inputs.front()].result->whole.value_or(Marks{}).count != 1) break;
      const Node* const due = counterpart(*node);
      // A mean times the count of this rank's own labels is their sum, which rightly follows the layout.
      const bool makes_a_sum = !aligned_ && node->result->operation == "mul" && node->inputs.size() > 1;
      if (!makes_a_sum && is_factor(candidate_.gain_of(*node) / (due == nullptr ? 1 : reference_.gain_of(*due))))
        return lead_to(*node, Source::Seen::factor, false);
      if (last_scaling == nullptr && !candidate_.only_moves(*node)) last_scaling = node;
    }
    return lead_to(last_scaling != nullptr ? *last_scaling : nodes[losses.front()], Source::Seen::loss, false);
  }

  [[nodiscard]] Lead lead_to(const Node& node, Source::Seen seen, bool certain, const Node* theirs = nullptr) const {
    const auto visit_of = [](const Node& at) {
      return Visit{.rank = at.rank, .result = at.result->id, .stop_at = at.result->forward_id.value_or(at.result->id)};
    };
    Lead lead{source_at(*node.site, seen, certain), visit_of(node)};
    lead.source.operation = node.result->operation;
    lead.source.rank = node.rank;
    const bool lacks_it = seen == Source::Seen::left_out || seen == Source::Seen::cut;
    if (const Node* due = lacks_it ? nullptr : counterpart(node)) theirs = due;
    if (theirs != nullptr) lead.reference = visit_of(*theirs);
    return lead;
  }

  const FollowedStep& followed_;
  bool aligned_;
  Values candidate_;
  Values reference_;
  Changes changes_;
  NumberWalk numbers_;
};

}  // namespace

std::optional<Lead> follow(const FollowedStep& step) { return Following(step).find(); }

}  // namespace gradgate
