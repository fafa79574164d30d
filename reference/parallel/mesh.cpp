#include "mesh.hpp"

namespace gradgate::builtin {
namespace {

/// The ranks whose place in the grid differs from that of `rank` along one axis alone.
std::vector<int> ranks_along(int rank, std::int64_t stride, std::int64_t count) {
  const std::int64_t first = rank - rank / stride % count * stride;
  std::vector<int> ranks;
  ranks.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) ranks.push_back(static_cast<int>(first + i * stride));
  return ranks;
}

std::vector<int> stage_ranks(int rank, const Layout& layout) {
  return ranks_along(rank, layout.world_size / layout.pipeline_parallel, layout.pipeline_parallel);
}

std::vector<int> end_ranks(int rank, const Layout& layout) {
  const std::vector<int> stages = stage_ranks(rank, layout);
  if (stages.size() == 1 || (rank != stages.front() && rank != stages.back())) return {rank};
  return {stages.front(), stages.back()};
}

}  // namespace

Mesh::Mesh(const Transport& transport, const Layout& layout)
    : layout(layout),
      all(transport.first_ranks("all", static_cast<int>(layout.world_size))),
      tensor(transport.group("tensor", ranks_along(all.rank(), 1, layout.tensor_parallel))),
      data(transport.group("data", ranks_along(all.rank(), layout.tensor_parallel, layout.data_parallel()))),
      pipeline(transport.group("pipeline", stage_ranks(all.rank(), layout))),
      ends(transport.group("ends", end_ranks(all.rank(), layout))) {}

}  // namespace gradgate::builtin
