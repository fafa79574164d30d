#pragma once

#include <map>
#include <string>

#include "scenario/node.hpp"
#include "scenario/scenario.hpp"

/// The parts that scenarios are written from.
namespace gradgate {

Node scalar(const Json& value);
Node mapping_of(const Params& params);
Node thresholds_node(const std::map<std::string, Threshold>& thresholds);

/// The relative path that leads from one folder to another.
fs::path way_between(const fs::path& from, const fs::path& to);

}  // namespace gradgate
