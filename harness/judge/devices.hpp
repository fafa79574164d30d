#pragma once

#include <optional>

#include "judge/evidence.hpp"
#include "judge/judge.hpp"

namespace gradgate {

/// What stopped either run because the gate had put it on the CPU, which is no fault of the training's.
std::optional<Obstacle> device_trouble(const Evidence& evidence);

/// Records where the candidate ran, and what was replaced for that.
void describe_devices(const Evidence& evidence, Judgement& judgement);

}  // namespace gradgate
