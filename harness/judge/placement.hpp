#pragma once

#include <optional>
#include <set>
#include <string>

#include "judge/evidence.hpp"
#include "judge/judge.hpp"

/// Weights that a script splits or renumbers by hand: see docs/large-models.md.
namespace gradgate {

/// Whether the candidate's tensors have other names or sizes than the reference's.
bool holds_other_tensors(const Evidence& evidence);

/// The names under which the candidate's ranks may rightly hold different things.
std::set<std::string> doubtful_replicas(const Evidence& evidence, const Judgement& judgement);

/// A difference proves nothing if the probe had to guess where a weight belongs.
std::optional<Obstacle> guessed_place(const Evidence& evidence);

}  // namespace gradgate
