#pragma once

#include "judge/judge.hpp"

namespace gradgate {

/// An update by hand may divide the gradients itself, as in `w -= rate * w.grad / ranks`. Gradients that differ only
/// by a factor are then no fault, if the weights show that they moved as the reference's did.
void excuse_scale_in_update(const Evidence& evidence, const Criteria& criteria, Judgement& judgement);

}  // namespace gradgate
