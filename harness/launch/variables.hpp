#pragma once

#include "launch/job.hpp"
#include "launch/spawn.hpp"

/// The environment of a subject, in three layers.
namespace gradgate {

/// What all runs of a subject have in common: ours, the gate's defaults, and the scenario's `env`.
Environment subject_variables(const Job& job);

/// What is this run's own: its trace, nudge and port.
Environment run_variables(const Job& job);

/// What torchrun tells a rank.
Environment rank_variables(const Place& place);

/// `over` wins.
Environment layered(Environment under, const Environment& over);

}  // namespace gradgate
