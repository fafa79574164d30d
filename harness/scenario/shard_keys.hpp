#pragma once

#include <vector>

#include "model/shard_rule.hpp"
#include "scenario/node.hpp"
#include "scenario/subject.hpp"

namespace gradgate {

/// Reads `shards` and `rename`.
void read_shard_keys(const Node& node, Subject& subject);

/// The entries of `shards` that split something in this layout.
std::vector<ShardRule> shard_rules(const Subject& subject, const Params& params);

}  // namespace gradgate
