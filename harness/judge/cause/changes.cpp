#include "judge/cause/changes.hpp"

#include <algorithm>

namespace gradgate {

bool Changes::is_new(const Node& node) const { return node.site != nullptr && !reference_.has_line(node.line); }

const Site* Changes::behind(const Node& node, const Walk& walk) const {
  if (const Site* site = changed_site(node)) return site;
  const Node* const before = changed_line_before(node);
  return before != nullptr ? before->site : first_change_that_spreads(walk);
}

/// The innermost of a result's line and its calls that the reference does not run.
const Site* Changes::changed_site(const Node& node) const {
  if (is_new(node)) return node.site;
  const auto call =
      std::ranges::find_if(node.callers, [&](const Site* site) { return !reference_.has_text(site->text); });
  return call == node.callers.end() ? nullptr : *call;
}

/// Its results differ, and so do those of shared code that is given them.
const Site* Changes::first_change_that_spreads(const Walk& walk) const {
  const auto& nodes = candidate_.nodes();
  std::vector<bool> spreads(nodes.size());
  const Site* first = nullptr;
  for (std::size_t at = nodes.size(); at-- > 0;) {
    if (walk.agrees(at) || nodes[at].site == nullptr) continue;
    const Site* const changed = changed_site(nodes[at]);
    if (changed != nullptr && !spreads[at]) continue;
    if (changed != nullptr) first = changed;
    for (const std::size_t input : nodes[at].inputs) spreads[input] = true;
  }
  return first;
}

bool Changes::stands_alone(const Node& root, const Walk& walk) const {
  const auto& nodes = candidate_.nodes();
  // What is written in place may be right in itself, and take the place of a value that is still needed.
  const auto is_overwritten = [&](std::size_t input) {
    return nodes[input].result->operation.ends_with('_') && is_new(nodes[input]) && nodes[input].line != root.line;
  };
  if (std::ranges::any_of(root.inputs, is_overwritten)) return false;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    const Node& node = nodes[at];
    const auto is_from_root = [&](std::size_t input) { return nodes[input].line == root.line && !walk.agrees(input); };
    if (is_new(node) && node.site->text != root.site->text && node.result->backward == root.result->backward &&
        std::ranges::any_of(node.inputs, is_from_root))
      return false;
  }
  return true;
}

const Changes::Node* Changes::changed_line_before(const Node& next) const {
  std::set<std::size_t> waiting(next.inputs.begin(), next.inputs.end());
  while (!waiting.empty()) {
    const Node& node = candidate_.nodes()[waiting.extract(std::prev(waiting.end())).value()];
    if (is_new(node)) return &node;
    if (node.line == next.line || candidate_.only_moves(node)) waiting.insert(node.inputs.begin(), node.inputs.end());
  }
  return nullptr;
}

}  // namespace gradgate
