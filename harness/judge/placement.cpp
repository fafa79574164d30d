#include "judge/placement.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// The same for all entries of a list.
std::string without_numbers(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

std::set<std::string> guessed_names(const Trace& trace) {
  std::set<std::string> names;
  for (const auto& rank : trace.ranks) {
    for (const Json& name : rank.facts.value("guessed_places", Json::array())) {
      if (name.is_string()) names.insert(name.get<std::string>());
    }
  }
  return names;
}

}  // namespace

bool holds_other_tensors(const Evidence& evidence) {
  const Tensors& reference = step_of(evidence.reference().trace, 0).parameters;
  const Tensors& candidate = step_of(evidence.candidate->trace, 0).parameters;
  return !reference.empty() && !candidate.empty() &&
         !std::ranges::equal(reference, candidate, [](const auto& one, const auto& other) {
           return one.first == other.first && one.second.elements == other.second.elements;
         });
}

std::set<std::string> doubtful_replicas(const Evidence& evidence, const Judgement& judgement) {
  const Tensors& reference = step_of(evidence.reference().trace, 0).parameters;
  const Tensors& candidate = step_of(evidence.candidate->trace, 0).parameters;
  std::set<std::string> missing;
  for (const auto& [name, tensor] : reference) {
    if (!candidate.contains(name)) missing.insert(without_numbers(name));
  }
  // Gradients that agree bear a guess out.
  std::set<std::string> doubtful;
  if (!judgement.agrees_through(metric::gradients, 1)) doubtful = guessed_names(evidence.candidate->trace);
  for (const auto& [name, tensor] : candidate) {
    const auto whole = reference.find(name);
    const bool is_shard = whole != reference.end() && whole->second.elements != tensor.elements;
    const bool may_be_a_missing_one =
        missing.contains(without_numbers(name)) ||
        (!missing.empty() && (whole == reference.end() || tensor.differing_ranks.has_value()));
    if (is_shard || may_be_a_missing_one) doubtful.insert(name);
  }
  return doubtful;
}

std::optional<Obstacle> guessed_place(const Evidence& evidence) {
  const auto names = guessed_names(evidence.candidate->trace);
  if (names.empty()) return std::nullopt;
  return Obstacle{Pattern::different_tensors,
                  fmt::format("the runs differ, but the gate had to guess which rank holds which part of `{}`, as no "
                              "rank starts from the reference's values. Say how it is split under `subject.shards`",
                              *names.begin()),
                  *names.begin()};
}

}  // namespace gradgate
