#pragma once

#include <string>

#include "model/vocabulary.hpp"
#include "scenario/node.hpp"

namespace gradgate {

/// Any name may be a user's own metric, but one that is nearly a standard name throws InputError at `where`.
void check_metric_name(const Node& where, const std::string& name);

/// The threshold that `node` gives to the metric that is its key.
Threshold read_threshold(const Node& node);

}  // namespace gradgate
