#pragma once

#include "scenario/subject.hpp"

namespace gradgate {

/// Reads the keys of a subject that are the probe's work. Throws InputError.
void read_probe_keys(const Node& node, Subject& subject);

}  // namespace gradgate
