#pragma once

#include "comm/world.hpp"
#include "options/options.hpp"

namespace gradgate::builtin {

/// This rank's groups. The first `layout.world_size` ranks form a grid of [stage, data rank, tensor rank].
struct Mesh {
  Mesh(const Transport& transport, const Layout& layout);

  Layout layout;
  Communicator all;
  Communicator tensor;    ///< Ranks with parts of the same layers, and the same rows.
  Communicator data;      ///< Ranks with the same parameters, and other rows.
  Communicator pipeline;  ///< Ranks with other layers, and the same rows.
  Communicator ends;      ///< The first and last stage, which share the embedding. A stage between is alone in it.
};

/// A run of indices.
struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
};

/// This rank's share of `count` things. Shares differ by at most one.
inline Interval share_of(std::int64_t count, const Communicator& group) {
  return {count * group.rank() / group.size(), count * (group.rank() + 1) / group.size()};
}

}  // namespace gradgate::builtin
