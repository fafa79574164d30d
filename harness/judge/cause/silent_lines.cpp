#include "judge/cause/silent_lines.hpp"

#include <algorithm>
#include <regex>
#include <set>

#include "common/text.hpp"

namespace gradgate {
namespace {

std::vector<Site> sites_of(const OptimizerGroup& group) {
  std::vector<Site> sites = group.callers;
  if (group.source) sites.insert(sites.begin(), *group.source);
  return sites;
}

Site beside(Site site, std::ptrdiff_t index) {
  site.line = site.first_line + static_cast<int>(index);
  site.text = trim(site.around.at(static_cast<std::size_t>(index)));
  site.library.reset();
  return site;
}

/// A line at or beside `site` that speaks of the option, and that the reference does not have there.
std::optional<Source> changed_mention(const Site& site, const std::string& option,
                                      const std::set<std::string>& shared) {
  const auto mention = std::ranges::find_if(site.around, [&](const std::string& line) {
    return contains(line.substr(0, line.find('#')), option) && !shared.contains(std::string(trim(line)));
  });
  if (mention == site.around.end()) return std::nullopt;
  return source_at(beside(site, mention - site.around.begin()), Source::Seen::option, false);
}

std::set<std::string> words_of(const std::string& line) {
  static const std::regex word(R"([A-Za-z_]\w*)");
  return {std::sregex_token_iterator(line.begin(), line.end(), word), std::sregex_token_iterator()};
}

}  // namespace

std::optional<Source> source_of_options(const Diagnosis& proof, const Trace& reference, const Trace& candidate) {
  const auto& groups = candidate.fact(&Facts::options);
  const auto group = std::ranges::find_if(groups, [&](const OptimizerGroup& each) {
    return each.source && std::ranges::find_first_of(each.tensors, proof.tensors) != each.tensors.end();
  });
  if (group == groups.end()) return std::nullopt;

  std::set<std::string> shared;
  for (const OptimizerGroup& theirs : reference.fact(&Facts::options)) {
    for (const Site& site : sites_of(theirs)) {
      for (const auto& line : site.around) shared.emplace(trim(line));
    }
  }
  // A change to the line that makes the optimizer comes before any mention beside it.
  if (proof.words.contains("option") && shared.contains(group->source->text)) {
    const std::string option = proof.subject.substr(0, proof.subject.find('['));
    for (const Site& site : sites_of(*group)) {
      if (auto source = changed_mention(site, option, shared)) return source;
    }
  }
  return source_at(*group->source, Source::Seen::optimizer, false);
}

std::optional<Site> idle_twin(const Site& lacking, const Site& next, const Values& candidate) {
  const auto due = words_of(lacking.text);
  const auto likeness = [&](const std::string& line) -> std::ptrdiff_t {
    const std::string text(trim(line));
    const auto is_it = [&](const std::string& other) { return trim(other) == text; };
    if (candidate.has_text(text) || (text != lacking.text && std::ranges::any_of(lacking.around, is_it))) return 0;
    return std::ranges::count_if(words_of(text), [&](const std::string& word) { return due.contains(word); });
  };
  const auto best = std::ranges::max_element(next.around, {}, likeness);
  if (best == next.around.end() || 2 * likeness(*best) <= std::ssize(due)) return std::nullopt;
  return beside(next, best - next.around.begin());
}

std::optional<Source> source_of_slip(Source::Seen slip, const Trace& reference, const Trace& candidate) {
  const std::string name(name_of(slip));
  if (reference.fact(&Facts::slips).contains(name)) return std::nullopt;
  for (const RankTrace& rank : candidate.ranks) {
    const auto found = rank.facts.slips.find(name);
    if (found == rank.facts.slips.end()) continue;
    Source source = source_at(found->second, slip, false);
    source.rank = rank.rank;
    return source;
  }
  return std::nullopt;
}

}  // namespace gradgate
