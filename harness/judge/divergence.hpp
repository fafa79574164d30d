#pragma once

#include <optional>

#include "judge/judge.hpp"

namespace gradgate {

/// The most basic difference: the earliest in what is learnt, and only failing that in what is logged about it.
std::optional<Divergence> find_first_divergence(const Judgement& judgement);

/// The same among the differences that other weights, rows or noise cannot cause.
std::optional<Divergence> find_proven_divergence(const Judgement& judgement);

}  // namespace gradgate
