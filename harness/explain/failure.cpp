#include "explain/failure.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "common/text.hpp"
#include "model/collectives.hpp"

namespace gradgate {
namespace {

std::string name_ranks(const std::vector<int>& ranks) {
  return fmt::format("rank{} {}", ranks.size() > 1 ? "s" : "", fmt::join(ranks, ", "));
}

std::string describe_disagreement(const Disagreement& disagreement) {
  std::vector<std::pair<std::string, std::vector<int>>> camps;
  for (const auto& [rank, call] : disagreement.calls) {
    const std::string action = call != nullptr ? "entered " + describe(*call) : "never entered it";
    auto camp = std::ranges::find(camps, action, &decltype(camps)::value_type::first);
    if (camp == camps.end()) camp = camps.insert(camp, {action, {}});
    camp->second.push_back(rank);
  }
  std::vector<std::string> parts;
  parts.reserve(camps.size());
  for (const auto& [action, ranks] : camps) parts.push_back(name_ranks(ranks) + " " + action);
  return fmt::format("the ranks part at collective {}: {}", disagreement.number, fmt::join(parts, "; "));
}

/// Whether this is what a rank says when another one has gone.
bool is_echo(std::string_view message) {
  const std::string text = lower(message);
  return std::ranges::any_of(
      std::array{"connection closed", "connection reset", "broken pipe", "remote process exited", "socket closed"},
      [&](const char* sign) { return contains(text, sign); });
}

/// The line of a traceback or a log that most likely holds the error.
std::string error_line(std::string_view text) {
  std::string last;
  std::string marked;
  for (const auto& line : split(text, '\n')) {
    const std::string words(trim(line));
    if (words.find_first_not_of("-=^~ ") == std::string::npos) continue;
    last = words;
    const std::string plain = lower(words);
    const bool launchers_own =
        contains(plain, "childfailederror") || contains(plain, "error_file") || contains(plain, "/errors");
    if (!launchers_own && (contains(plain, "error:") || contains(plain, "exception:"))) marked = words;
  }
  return (marked.empty() ? last : marked).substr(0, 600);
}

struct Suspect {
  int rank = 0;
  Ending ending;
  std::string error;
  bool echo = false;
  double time = 0;
};

/// The rank whose failure set off the others'.
Suspect first_to_fail(const Run& run) {
  std::vector<Suspect> suspects;
  for (const auto& rank : run.trace.ranks) {
    if (rank.error)
      suspects.push_back(
          {rank.rank, {}, error_line(rank.error->message), is_echo(rank.error->message), rank.error->time});
  }
  const std::size_t recorded = suspects.size();
  for (const auto& process : run.outcome.processes) {
    if (!process.failed) continue;
    const auto known = std::ranges::find(suspects, process.rank, &Suspect::rank);
    if (known != suspects.end()) {
      known->ending = process.ending;
    } else if (process.rank >= 0 || recorded == 0 || std::ranges::all_of(suspects, &Suspect::echo)) {
      const std::string error = error_line(process.log_tail);
      // A recorded error has its own time, and comes before any exit that it causes.
      suspects.push_back(
          {process.rank, process.ending, error, is_echo(error), 1e12 + process.time + (process.rank < 0 ? 1e6 : 0)});
    }
  }
  const auto first =
      std::ranges::min_element(suspects, {}, [](const Suspect& s) { return std::tuple(s.echo, s.time); });
  return first == suspects.end() ? Suspect{.rank = -1} : *first;
}

Explanation explain_crash(const Run& run) {
  const Suspect first = first_to_fail(run);
  std::string text = first.rank < 0 ? "the launcher failed" : fmt::format("rank {} failed", first.rank);
  const bool had_peers =
      run.trace.ranks.size() > 1 || std::ranges::count(run.outcome.processes, 1, &ProcessEnd::rank) > 0;
  if (first.rank >= 0 && had_peers) text += " first";
  if (const RankTrace* rank = run.trace.rank(first.rank)) {
    text += rank->ended ? ", after its last step" : fmt::format(", in step {}", rank->last_step + 1);
  }
  if (first.ending.kind != Ending::Kind::unknown) text += fmt::format(" ({})", describe(first.ending));
  if (!first.error.empty())
    text += (first.ending.kind == Ending::Kind::signal ? "; its last words: " : ": ") + first.error;
  // Ranks that wait for one that died say nothing new, but a rank that lost a healthy peer was alone in its call.
  const auto disagreement = first_disagreement(run.trace);
  if (!disagreement || !(disagreement->conflicting || first.echo)) return {Pattern::crash, text};
  return {Pattern::collective_mismatch, fmt::format("{}. Then {}", describe_disagreement(*disagreement), text)};
}

Explanation explain_hang(const Run& run, std::int64_t steps_due) {
  const Outcome& outcome = run.outcome;
  const auto disagreement = first_disagreement(run.trace);
  const bool trained = steps_due > 0 && run.trace.last_step() >= steps_due;
  if (outcome.kind == Outcome::Kind::slow_exit || (trained && !disagreement)) {
    std::vector<int> lingering;
    for (const auto& process : outcome.processes) {
      if (process.rank >= 0 && process.ending == ended_by_gate) lingering.push_back(process.rank);
    }
    return {Pattern::slow_exit,
            fmt::format("the training finished its last step, but {} had not left when the limit of {:g} s "
                        "passed. Look at the teardown: a barrier, a thread or a child that does not end",
                        lingering.empty() ? "it" : name_ranks(lingering), outcome.limit)};
  }
  const bool stalled = outcome.kind == Outcome::Kind::stall;
  std::string text = stalled ? fmt::format("no rank made progress for {:g} s", outcome.limit)
                             : fmt::format("it was still running when `timeout` passed, after {:g} s", outcome.limit);
  if (!run.trace.ranks.empty()) text += fmt::format(", in step {}", run.trace.last_step() + 1);
  for (const auto& [number, step] : run.trace.steps) {
    if (!disagreement || step.skipping_ranks == 0 || std::cmp_equal(step.skipping_ranks, run.trace.ranks.size()))
      continue;
    return {Pattern::collective_mismatch,
            fmt::format("{}: {}. Only {} of {} ranks skipped update {}: share the overflow flag between them", text,
                        describe_disagreement(*disagreement), step.skipping_ranks, run.trace.ranks.size(), number)};
  }
  if (disagreement && disagreement->conflicting) {
    return {Pattern::collective_mismatch,
            fmt::format("{}: {}. Every rank must enter the same collectives in the same order", text,
                        describe_disagreement(*disagreement))};
  }
  if (disagreement && stalled) {
    return {Pattern::collective_mismatch, fmt::format("{}: {}. Look at what keeps the others from that call", text,
                                                      describe_disagreement(*disagreement))};
  }
  if (stalled) return {Pattern::stall, text + ". The ranks agree on their collectives, so look at their stacks"};
  return {Pattern::timeout, text + ". If it is only slow, raise `timeout`"};
}

}  // namespace

Explanation explain_failure(const Run& run, std::int64_t steps_due) {
  return run.outcome.hung() ? explain_hang(run, steps_due) : explain_crash(run);
}

}  // namespace gradgate
