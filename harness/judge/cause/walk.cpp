#include "judge/cause/walk.hpp"

#include <algorithm>
#include <cmath>

#include "judge/evidence/constants.hpp"

namespace gradgate {

Walk::Walk(const Values& own, const Values& other, Rounding rounding, bool aligned)
    : own_(own),
      other_(other),
      rounding_(rounding),
      aligned_(aligned),
      users_(own.nodes().size()),
      matches_(own.nodes().size()) {
  for (std::size_t at = 0; at < users_.size(); ++at) {
    for (const std::size_t input : own.nodes()[at].inputs) users_[input].push_back(at);
  }
}

Match Walk::match(std::size_t at) const {
  if (!matches_[at]) matches_[at] = own_.match(at, other_, rounding_);
  return *matches_[at];
}

bool Walk::differs(std::size_t at) const {
  const Values::Node& node = own_.nodes()[at];
  if (node.site == nullptr) return false;
  const auto is_reordered = [&](std::size_t input) { return match(input) == Match::reordered; };
  if (match(at) == Match::reordered) return std::ranges::none_of(node.inputs, is_reordered);
  // A gradient that is truly zero, as that of the keys' bias, is nothing but round-off.
  const auto cancels = [&](std::size_t input) {
    const auto& terms = own_.nodes()[input].result->whole;
    return terms && node.result->whole->squares < std::pow(rounding_.scattered, 2) * terms->squares;
  };
  return match(at) == Match::none &&
         !(node.result->backward && node.result->operation == "sum" && std::ranges::any_of(node.inputs, cancels));
}

Walk::Nodes Walk::open_among(const std::vector<std::size_t>& nodes) const {
  Nodes open;
  std::ranges::copy_if(nodes, std::inserter(open, open.end()), [&](std::size_t at) { return !agrees(at); });
  return open;
}

/// A reduction joins many gradients, and the whole may agree though a small one among them does not.
bool Walk::is_bucket(std::size_t at) const {
  return own_.nodes()[at].site == nullptr && own_.nodes()[at].tier == Tier::backward;
}

Walk::Reach Walk::reach(const Nodes& starts) const {
  Tier tier = Tier::input;
  for (const std::size_t at : starts) tier = std::max(tier, own_.nodes()[at].tier);
  Reach found;
  std::vector<std::size_t> waiting(starts.begin(), starts.end());
  while (!waiting.empty()) {
    const std::size_t at = waiting.back();
    waiting.pop_back();
    if (own_.nodes()[at].tier < tier) {
      found.earlier.insert(at);
    } else if (found.within.insert(at).second) {
      const auto leads_on = [&](std::size_t input) { return !agrees(input) || (is_bucket(at) && is_bucket(input)); };
      std::ranges::copy_if(own_.nodes()[at].inputs, std::back_inserter(waiting), leads_on);
    }
  }
  return found;
}

std::optional<std::size_t> Walk::earliest(const Nodes& nodes) const {
  const auto time = [&](std::size_t at) {
    const OperatorResult& result = *own_.nodes()[at].result;
    return std::pair(result.pass, result.id);
  };
  std::optional<std::size_t> first;
  for (const std::size_t at : nodes) {
    if ((!first || time(at) < time(*first)) && differs(at)) first = at;
  }
  return first;
}

/// A total differs if one of its parts does, so the cause may lie on any rank and in any micro-batch.
Walk::Nodes Walk::twins_of(std::size_t at) const {
  Nodes twins = aligned_ ? Nodes{} : open_among(own_.group_of(at));
  twins.insert(at);
  return twins;
}

/// A mask in another form is no fault if another layer gets the right result with it.
bool Walk::is_used_harmlessly(std::size_t at) const {
  return own_.nodes()[at].tier == Tier::input && std::ranges::any_of(users_[at], [&](std::size_t user) {
           const Values::Node& node = own_.nodes()[user];
           return node.tier == Tier::forward && !node.result->backward && node.result->whole &&
                  node.result->whole->count > 1 && match(user) == Match::same;
         });
}

std::optional<Root> Walk::descend(const Nodes& starts, Tier lowest) const {
  if (starts.empty() || std::ranges::none_of(starts, [&](auto at) { return own_.nodes()[at].tier >= lowest; }))
    return std::nullopt;
  const Reach all = reach(starts);
  auto first = earliest(all.within);
  if (!first) return descend(all.earlier, lowest);

  Reach feeding;
  std::set<std::size_t> groups;
  for (auto next = first; next;) {
    first = next;
    groups.insert(own_.nodes()[*first].group);
    feeding = reach(twins_of(*first));
    Nodes before = feeding.within;
    std::erase_if(before, [&](std::size_t at) { return groups.contains(own_.nodes()[at].group); });
    next = earliest(before);
  }
  Nodes suspects = feeding.earlier;
  std::erase_if(suspects, [&](std::size_t at) { return is_used_harmlessly(at); });
  if (const auto deeper = descend(suspects, lowest)) return deeper;
  if (lowest == Tier::update) feeding.earlier.clear();
  const Root root = settle(*first, feeding);
  // A fault in attention may hardly move the loss at the start, and still be plain in what the backward pass reads.
  const auto plainer = root.is_clear ? std::nullopt : descend(all.earlier, lowest);
  return plainer && plainer->is_clear ? Root{plainer->at, false} : root;
}

/// Between layouts, the parts of a whole can be told to be right only if they add up to it. A sum of terms is wrong if
/// one adds up as a sum and another as a mean, and what goes into the user's own collective need not add up at all.
bool Walk::may_be_a_right_part(std::size_t at) const {
  const auto& nodes = own_.nodes();
  const auto adds_up = [&](std::size_t input) { return match(input) == Match::in_sum; };
  if (nodes[at].result->operation == "add" && std::ranges::count_if(nodes[at].inputs, adds_up) > 1) return true;
  for (Nodes waiting{at}; !waiting.empty();) {
    for (const std::size_t user : users_[waiting.extract(waiting.begin()).value()]) {
      if (nodes[user].line == nodes[at].line) {
        waiting.insert(user);
      } else if (nodes[user].site != nullptr && nodes[user].result->operation == "allreduce_") {
        return true;
      }
    }
  }
  return false;
}

Root Walk::settle(std::size_t at, const Reach& feeding) const {
  const Values::Node& node = own_.nodes()[at];
  const auto is_elsewhere = [&](std::size_t other) { return own_.nodes()[other].line != node.line; };
  // A statistic of one micro-batch adds up to the reference's, and is wrong as soon as it is used by itself.
  for (const std::size_t input : node.inputs) {
    const Values::Node& from = own_.nodes()[input];
    if (node.tier <= Tier::forward && from.site != nullptr && is_elsewhere(input) && match(input) == Match::in_sum &&
        from.result->whole->count > 1)
      return {input, false};
  }
  const Match at_large = own_.match(at, other_, widened(rounding_));
  const bool is_clear = at_large <= Match::reordered;
  // Between layouts, the order rests on a guess of which axis holds the rows.
  const bool is_known = aligned_ || at_large == Match::none;
  // What could not be compared may hide an earlier difference.
  bool is_screened = std::ranges::any_of(feeding.within, is_elsewhere);
  for (Nodes open = feeding.earlier; !open.empty() && !is_screened;) {
    Reach further = reach(open);
    is_screened = std::ranges::any_of(further.within, is_elsewhere);
    open = std::move(further.earlier);
  }
  return {at, is_clear && is_known && !node.result->is_given && !is_screened, is_clear};
}

std::optional<Root> Walk::from_gradients(const std::vector<std::string>& wrong) const {
  if (const auto forward = descend(open_among(own_.sinks(Sink::Kind::loss)), Tier::input)) return forward;
  const Nodes gradients = open_among(own_.sinks(Sink::Kind::gradient, wrong));
  const bool any_updated =
      std::ranges::any_of(gradients, [&](std::size_t at) { return own_.nodes()[at].tier == Tier::update; });
  if (!any_updated) return descend(gradients, Tier::input);
  if (const auto backward = descend(reach(gradients).earlier, Tier::input)) return backward;
  // A clip differs for any wrong gradient, so what follows the backward pass counts only if its inputs agree.
  const auto after = descend(gradients, Tier::input);
  return after && after->certain ? after : std::nullopt;
}

std::optional<Root> Walk::from_weights(const std::vector<std::string>& wrong) const {
  // An update is too small for the marks of the weights to show it.
  std::vector<std::size_t> starts;
  for (const std::size_t at : own_.sinks(Sink::Kind::weight, wrong)) {
    starts.push_back(at);
    std::ranges::copy(own_.nodes()[at].inputs, std::back_inserter(starts));
  }
  return descend(open_among(starts), Tier::update);
}

}  // namespace gradgate
