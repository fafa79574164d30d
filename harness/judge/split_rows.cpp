#include "judge/split_rows.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace gradgate {
namespace {

struct Content {
  std::size_t rows = 0;
  std::uint64_t digest = 0;
};

/// Ranks with the same rows are one model, and count once. Nothing if a rank did not record its content.
std::optional<Content> content_of(const Trace& trace, std::int64_t number) {
  Content content;
  std::set<std::vector<std::string>> counted;
  for (const RankTrace& rank : trace.ranks) {
    const auto step = rank.steps.find(number);
    if (step == rank.steps.end() || step->second.rows.empty()) continue;
    const auto digest = step->second.content;
    if (!digest) return std::nullopt;
    if (!counted.insert(step->second.rows).second) continue;
    content.rows += step->second.rows.size();
    content.digest += *digest;
  }
  return content.rows > 0 ? std::optional(content) : std::nullopt;
}

bool saw_rows(const RankTrace& rank) {
  return std::ranges::any_of(rank.steps, [](const auto& step) { return !step.second.rows.empty(); });
}

/// The rank that it first received from, which is where its activations come from.
std::optional<int> stage_before(const RankTrace& rank) {
  const auto first = std::ranges::find_if(
      rank.collectives, [](const Collective& call) { return call.kind == "recv" && call.peer.has_value(); });
  return first == rank.collectives.end() ? std::nullopt : first->peer;
}

}  // namespace

bool is_recut(const Evidence& evidence, std::int64_t step) {
  const auto reference = content_of(evidence.reference().trace, step);
  const auto candidate = content_of(evidence.candidate->trace, step);
  return reference && candidate && reference->rows != candidate->rows &&
         static_cast<std::uint32_t>(reference->digest) == static_cast<std::uint32_t>(candidate->digest);
}

std::vector<int> with_later_stages(std::vector<int> groups, const Trace& trace) {
  if (groups.size() != trace.ranks.size()) return groups;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const RankTrace* stage = &trace.ranks[i];
    for (std::size_t hops = 0; hops < groups.size() && stage != nullptr && !saw_rows(*stage); ++hops) {
      stage = trace.rank(stage_before(*stage).value_or(-1));
    }
    if (stage != nullptr && saw_rows(*stage)) groups[i] = groups[static_cast<std::size_t>(stage - trace.ranks.data())];
  }
  std::map<int, int> numbers;
  for (int& group : groups) group = numbers.try_emplace(group, static_cast<int>(numbers.size())).first->second;
  return groups;
}

}  // namespace gradgate
