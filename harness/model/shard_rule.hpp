#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gradgate {

/// An entry of `subject.shards`, in one layout. Rank r holds part r / every % parts.
struct ShardRule {
  std::string pattern;
  std::optional<std::int64_t> dim;  ///< None: the entries of a list are split, and each rank numbers its own from 0.
  std::int64_t blocks = 1;          ///< Each of which is split by itself.
  std::int64_t parts = 1;
  std::int64_t every = 1;
};

}  // namespace gradgate
