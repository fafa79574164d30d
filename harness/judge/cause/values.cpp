#include "judge/cause/values.hpp"

#include <algorithm>
#include <cmath>

#include "judge/evidence/constants.hpp"

namespace gradgate {
namespace {

/// The marks of one of `copies` equal parts, after its values are divided by `scale`.
Marks divided(const Marks& marks, double scale, double copies = 1) {
  return {marks.count / copies, marks.sizes / (scale * copies), marks.squares / (scale * scale * copies),
          marks.sum / (scale * copies), marks.ordered / (scale * copies)};
}

Marks added(const Marks& a, const Marks& b) {
  return {a.count + b.count, a.sizes + b.sizes, a.squares + b.squares, a.sum + b.sum, a.ordered + b.ordered};
}

/// Errors of single elements add up at random, and so stay near their share of the norm.
double leeway(double mark, const Marks& marks, Rounding rounding) {
  return (rounding.scattered * std::sqrt(marks.squares)) + (rounding.common * std::abs(mark));
}

bool is_near(const Marks& own, const Marks& other, double Marks::* mark, Rounding rounding) {
  return std::abs(own.*mark - other.*mark) <= leeway(own.*mark, own, rounding);
}

/// Autograd begins with a gradient of ones.
bool is_seed(const OperatorResult& result) {
  return result.backward && result.site < 0 && result.inputs.empty() && result.operation == "ones_like";
}

}  // namespace

Rounding widened(Rounding rounding) {
  return {tuned::least_jump * rounding.scattered, tuned::least_jump * rounding.common};
}

Values::Values(const Trace& trace, RowSharing rows)
    : rows_(std::move(rows)), ranks_(static_cast<double>(trace.ranks.size())) {
  for (const RankTrace& rank : trace.ranks) add_rank(rank);
  std::map<std::tuple<Operation, int, bool>, std::size_t> groups;
  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    Node& node = nodes_[at];
    const auto key = std::tuple(operation_of(node), node.occurrence, node.tier == Tier::update);
    node.group = groups.try_emplace(key, groups.size()).first->second;
    groups_.resize(groups.size());
    groups_[node.group].push_back(at);
  }
  count_losses();
}

Values::Operation Values::operation_of(const Node& node) {
  return {node.line, node.result->operation, node.result->backward};
}

void Values::add_rank(const RankTrace& rank) {
  const Study& study = rank.study;
  const std::size_t first = nodes_.size();
  const auto passes = std::ranges::count(study.sinks, Sink::Kind::loss, &Sink::kind);
  passes_ = std::max(passes_, static_cast<double>(passes));
  std::map<std::pair<Operation, int>, int> seen;
  for (const OperatorResult& result : study.results) {
    Node node{.result = &result, .rank = rank.rank};
    if (result.site >= 0) {
      node.site = &study.sites[static_cast<std::size_t>(result.site)];
      node.line = node.site->text + "\n" + node.site->library.value_or(CodeLine{}).text;
    }
    for (const std::size_t caller : result.callers) node.callers.push_back(&study.sites[caller]);
    for (const Site* site : node.callers) texts_.insert(site->text);
    if (node.site != nullptr) texts_.insert(node.site->text);
    node.tier = is_seed(result) ? Tier::backward : result.learned ? Tier::forward : Tier::input;
    for (const std::size_t input : result.inputs) {
      node.inputs.push_back(first + input);
      node.tier = std::max(node.tier, nodes_[first + input].tier);
      node.is_joined = node.is_joined || nodes_[first + input].is_joined;
    }
    node.is_joined = node.is_joined || (result.is_collective && node.tier == Tier::forward && node.site != nullptr);
    if (passes > 0 && result.pass >= passes) node.tier = Tier::update;
    node.occurrence = seen[{operation_of(node), result.pass}]++;
    int& most = occurrences_[operation_of(node)];
    most = std::max(most, node.occurrence + 1);
    nodes_.push_back(std::move(node));
  }
  for (const Sink& sink : study.sinks) sinks_.emplace_back(&sink, first + sink.result);
}

std::vector<std::size_t> Values::sinks(Sink::Kind kind, const std::vector<std::string>& names) const {
  std::vector<std::size_t> found;
  for (const auto& [sink, at] : sinks_) {
    if (sink->kind == kind && (names.empty() || std::ranges::count(names, sink->name) > 0)) found.push_back(at);
  }
  return found.empty() && !names.empty() ? sinks(kind) : found;
}

/// Equal losses need not be copies: a head that starts at zero gives any rows the same one.
void Values::count_losses() {
  const auto all = sinks(Sink::Kind::loss);
  std::set<std::tuple<int, int, double>> distinct;
  for (const std::size_t at : all) {
    const Node& loss = nodes_[at];
    const int group = loss.is_joined ? -1 : rows_.groups.at(static_cast<std::size_t>(loss.rank));
    const double value = loss.result->whole.value_or(Marks{}).sum;
    if (distinct.emplace(loss.result->pass, group, value).second) total_loss_ += value;
  }
  if (!all.empty() && all.size() % distinct.size() == 0)
    replicas_ = static_cast<double>(all.size()) / static_cast<double>(distinct.size());
}

double Values::gain_of(const Node& node) const {
  const auto input = node.inputs.empty() ? std::nullopt : nodes_[node.inputs.front()].result->whole;
  return input && input->sizes > 0 && node.result->whole ? node.result->whole->sizes / input->sizes : 0;
}

bool Values::only_moves(const Node& node) const {
  return node.inputs.size() == 1 && std::abs(gain_of(node) - 1) < tuned::same_number;
}

int Values::occurrences(const Node& node) const {
  const auto found = occurrences_.find(operation_of(node));
  return found == occurrences_.end() ? 0 : found->second;
}

void Values::pair(Values& candidate, Values& reference, bool aligned) {
  // Until the reduction, gradients are as much larger than the reference's as the losses are together.
  const double seen = candidate.total_loss() / reference.total_loss();
  const double groups = (candidate.ranks_ / candidate.replicas_) / (reference.ranks_ / reference.replicas_);
  const double passes = candidate.passes_ / reference.passes_;
  double scale = groups;
  for (const double by_ranks : {1.0, groups, 1 / groups}) {
    for (const double by_passes : {1.0, passes, 1 / passes}) {
      if (std::abs((seen / (by_ranks * by_passes)) - 1) < tuned::same_loss_scale) scale = by_ranks * by_passes;
    }
  }
  candidate.aligned_ = reference.aligned_ = aligned;
  candidate.make_views(reference, aligned ? 1 : scale);
  reference.make_views(candidate, 1);
}

std::vector<Values::View> Values::views_of_total(const std::vector<std::size_t>& members, double scale) const {
  const Node& first = nodes_[members.front()];
  const bool is_gradient = first.tier == Tier::backward;
  std::vector<View> views;
  for (const auto part : {&OperatorResult::whole, &OperatorResult::rows}) {
    const auto marks_of = [&](std::size_t at) -> const std::optional<Marks>& { return nodes_[at].result->*part; };
    if (!std::ranges::all_of(members, [&](std::size_t at) { return marks_of(at).has_value(); })) continue;
    Marks total;
    for (const std::size_t at : members) total = added(total, *marks_of(at));
    const bool by_rows = part == &OperatorResult::rows;
    for (const double copies : std::set{1.0, replicas_})
      views.push_back({divided(total, scale, copies), by_rows, false, is_gradient && !by_rows});

    const double count = marks_of(members.front())->count;
    if (by_rows || !std::ranges::all_of(members, [&](std::size_t at) { return marks_of(at)->count == count; }))
      continue;
    // A value that every rank or pass has whole is no part of a sum, though the copies of half of it add up to it.
    const auto is_copy = [&](std::size_t at) { return marks_of(at)->ordered == marks_of(members.front())->ordered; };
    if ((first.tier == Tier::update || count > 1) && std::ranges::all_of(members, is_copy)) {
      views.push_back({*marks_of(members.front())});
      if (first.tier == Tier::update || !rows_.is_alike_in_all) continue;
    }
    total.count = count;
    const std::set means{1.0, ranks_, passes_, ranks_ * passes_};
    for (const double parts : is_gradient&& count > 1 ? std::set{scale, scale * replicas_} : means)
      views.push_back({.marks = divided(total, parts), .is_sum = true});
  }
  for (View& view : views) view.is_total = true;
  return views;
}

void Values::make_views(const Values& other, double gradient_scale) {
  const auto scale_of = [&](std::size_t at) { return nodes_[at].tier == Tier::backward ? gradient_scale : 1; };
  views_.assign(nodes_.size(), {});
  std::map<Operation, std::vector<std::size_t>> loops;  // Over experts or chunks, as often as the rows ask for.
  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    const Node& node = nodes_[at];
    // A reduction takes the scale out, so one that is left in its result is a fault.
    const double scale = node.site == nullptr && !is_seed(*node.result) ? 1 : scale_of(at);
    for (const auto& marks : {node.result->whole, node.result->rows}) {
      if (marks) views_[at].push_back({divided(*marks, scale)});
    }
    if (node.result->whole && node.result->whole->count == 1) views_[at].push_back({*node.result->whole});
    if (occurrences(node) != other.occurrences(node)) loops[operation_of(node)].push_back(at);
  }
  const auto add_total = [&](const std::vector<std::size_t>& members) {
    if (aligned_ || members.size() < 2) return;
    const auto totals = views_of_total(members, scale_of(members.front()));
    for (const std::size_t at : members) views_[at].insert(views_[at].end(), totals.begin(), totals.end());
  };
  std::ranges::for_each(groups_, add_total);
  for (const auto& [operation, members] : loops) add_total(members);

  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    std::set<double>& counts = counts_[nodes_[at].line];
    for (const View& view : views_[at]) {
      if (!view.is_sum) by_sizes_.emplace(view.marks.sizes, &view);
      if (view.has_order) by_count_and_sum_.emplace(std::pair(view.marks.count, view.marks.sum), &view);
      counts.insert(view.marks.count);
    }
  }
}

Match Values::find(const View& view, Rounding rounding) const {
  const Marks& own = view.marks;
  Match best = Match::none;
  const double sizes = leeway(own.sizes, own, rounding);
  for (auto at = by_sizes_.lower_bound(own.sizes - sizes);
       !view.is_sum && at != by_sizes_.end() && at->first <= own.sizes + sizes; ++at) {
    const View& other = *at->second;
    const bool fits = own.count == other.marks.count || ((view.any_count || other.any_count) && own.sizes > 0);
    if (!fits || !is_near(own, other.marks, &Marks::sum, rounding) ||
        std::abs(own.squares - other.marks.squares) > 2 * (rounding.scattered + rounding.common) * own.squares)
      continue;
    if (!view.has_order || !other.has_order || is_near(own, other.marks, &Marks::ordered, rounding)) return Match::same;
    best = Match::reordered;
  }
  const double sum = leeway(own.sum, own, rounding);
  for (auto at = by_count_and_sum_.lower_bound({own.count, own.sum - sum});
       view.has_order && at != by_count_and_sum_.end() && at->first <= std::pair(own.count, own.sum + sum); ++at) {
    const View& other = *at->second;
    if ((view.is_sum || other.is_sum) && is_near(own, other.marks, &Marks::ordered, rounding)) return Match::in_sum;
  }
  return best;
}

Match Values::match(std::size_t at, const Values& other, Rounding rounding) const {
  const Node& node = nodes_[at];
  if (node.result->is_weight) return Match::same;  // The judge has compared those.
  if (node.result->is_exact) rounding = {tuned::exact_sum, tuned::exact_sum};
  Match ordered = Match::none;
  Match unordered = Match::none;
  for (const View& view : views_[at]) {
    Match& best = view.has_order ? ordered : unordered;
    best = std::max(best, other.find(view, rounding));
    if (ordered == Match::same) return ordered;
  }
  if (ordered == Match::reordered) return ordered;
  const auto counts = other.counts_.find(node.line);
  // One micro-batch may be padded as the other run's whole batch is, so only the totals say what can be compared.
  const auto has_twin = [&](const View& view) {
    return counts != other.counts_.end() && (view.is_total || group_of(at).size() == 1) &&
           counts->second.contains(view.marks.count);
  };
  // Values that are out of place also move into and out of the padding, and then its rows have other sums.
  const auto is_by_rows = [&](const View& view) { return view.has_order && !view.is_sum && has_twin(view); };
  if (ordered == Match::none && unordered == Match::same && std::ranges::any_of(views_[at], is_by_rows))
    return Match::reordered;
  if (const Match found = std::max(ordered, unordered); found != Match::none) return found;
  if (views_[at].empty()) return Match::unknown;
  if (aligned_ || counts == other.counts_.end()) return Match::none;
  return std::ranges::any_of(views_[at], has_twin) ? Match::none : Match::unknown;
}

}  // namespace gradgate
