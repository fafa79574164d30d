#include "model/collectives.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/text.hpp"

namespace gradgate {
namespace {

using CallsByRank = std::map<int, std::vector<const Collective*>>;

bool alike(const Collective& a, const Collective& b) {
  if (a.kind != b.kind) return false;
  // These take another size on each rank by design.
  const bool ragged = contains(a.kind, "all_to_all") || contains(a.kind, "object") || a.kind == "scatter";
  return ragged || (a.shape == b.shape && a.dtype == b.dtype);
}

std::optional<Disagreement> disagreement_in(const CallsByRank& group) {
  for (std::size_t index = 0;; ++index) {
    Disagreement found{.number = static_cast<std::int64_t>(index) + 1};
    const Collective* entered = nullptr;
    bool absent = false;
    for (const auto& [rank, calls] : group) {
      const Collective* call = found.calls[rank] = index < calls.size() ? calls[index] : nullptr;
      absent = absent || call == nullptr;
      if (call == nullptr) continue;
      found.conflicting = found.conflicting || (entered != nullptr && !alike(*entered, *call));
      entered = call;
    }
    if (entered == nullptr) return std::nullopt;
    if (absent || found.conflicting) return found;
  }
}

}  // namespace

std::optional<Disagreement> first_disagreement(const Trace& trace) {
  std::map<std::vector<int>, CallsByRank> groups;
  for (const auto& rank : trace.ranks) {
    for (const auto& call : rank.collectives) {
      if (call.peer) continue;
      const auto [group, fresh] = groups.try_emplace(call.group);
      for (std::size_t i = 0; fresh && i < call.group.size(); ++i) group->second[call.group[i]];
      group->second[rank.rank].push_back(&call);
    }
  }
  // A conflict is the cause of every wait after it, so it comes first.
  std::optional<Disagreement> first;
  for (const auto& [members, calls] : groups) {
    auto found = disagreement_in(calls);
    if (found && (!first || (found->conflicting && !first->conflicting))) first = std::move(found);
  }
  return first;
}

std::string describe(const Collective& call) {
  std::string text = call.kind;
  if (call.peer) text += fmt::format(" with rank {}", *call.peer);
  if (!call.dtype.empty()) text += fmt::format(" of {} {} on {}", call.dtype, call.shape, call.device);
  if (!call.source.empty()) text += ", at " + call.source;
  return text;
}

}  // namespace gradgate
