#pragma once

#include <vector>

#include "common/files.hpp"
#include "model/report.hpp"

namespace gradgate {

struct ShardReport {
  std::string name;  ///< As the user gave it, for messages.
  fs::path folder;   ///< The one that holds its report.json.
  Report report;
};

/// The report that one run into `out` would have given, but for its findings, which only the whole grid can give.
/// Throws InputError for a shard that is missing, doubled, incomplete or from another run.
Report merge_shards(std::vector<ShardReport> shards, const fs::path& out);

}  // namespace gradgate
