#include "judge/cause/makings.hpp"

#include <algorithm>
#include <ranges>

#include "judge/cause/numbers.hpp"

namespace gradgate {
namespace {

/// The last comes first.
std::vector<Site> lines_that_set(const std::string& tensor, const Study& study) {
  std::vector<Site> lines;
  if (const auto found = study.makings.find(tensor); found != study.makings.end()) {
    for (const std::size_t site : std::views::reverse(found->second)) lines.push_back(study.sites[site]);
  }
  return lines;
}

const Site* last_only_in(const std::vector<Site>& lines, const std::vector<Site>& others) {
  const auto found = std::ranges::find_if(
      lines, [&](const Site& line) { return std::ranges::count(others, line.text, &Site::text) == 0; });
  return found == lines.end() ? nullptr : &*found;
}

std::optional<Source> on_rank(std::size_t rank, const std::string& tensor, const Trace& reference,
                              const Trace& candidate) {
  const auto own = lines_that_set(tensor, candidate.ranks[rank].study);
  const auto due = lines_that_set(tensor, reference.ranks.front().study);
  if (own.empty() || due.empty()) return std::nullopt;
  const Site* const added = last_only_in(own, due);
  const Site* const lacking = last_only_in(due, own);

  const NumberWalk numbers(reference, candidate, 1, rank);
  for (const Site& line : own) {
    if (auto number = numbers.from_line(line); number && number->text != line.text) return number;
    if (&line == added) break;
  }
  Source source = added != nullptr ? source_at(*added, Source::Seen::start, false)
                                   : source_at(own.front(), Source::Seen::last_set, false);
  if (lacking != nullptr) source.reference = CodeLine{lacking->file, lacking->line, lacking->text};
  source.rank = candidate.ranks[rank].rank;
  return source;
}

}  // namespace

std::optional<Source> source_of_start(const std::string& tensor, const Trace& reference, const Trace& candidate) {
  std::optional<Source> last_set;
  for (std::size_t rank = 0; rank < candidate.ranks.size() && !reference.ranks.empty(); ++rank) {
    auto source = on_rank(rank, tensor, reference, candidate);
    if (source && source->seen != Source::Seen::last_set) return source;
    if (!last_set) last_set = std::move(source);
  }
  return last_set;
}

}  // namespace gradgate
