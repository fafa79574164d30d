#include "sampler.hpp"

#include <ATen/ATen.h>

namespace gradgate::builtin {

std::vector<Row> Sampler::next(const Options& options, const Dataset& dataset, const Mesh& mesh, int64_t step,
                               DataPosition& position) const {
  std::vector<Row> rows = dataset.batch(order(dataset, options.seed, position.epoch, mesh), position.row, step);
  position.row += std::ssize(rows);
  if (position.row == dataset.size()) position = {.epoch = position.epoch + 1};
  return rows;
}

std::vector<Batch> deal(std::span<const Row> rows, int64_t size, const Options& options, const Mesh& mesh,
                        int64_t step) {
  const int64_t count = std::ssize(rows);
  const int64_t length_multiple = mesh.layout.sequence_parallel ? mesh.tensor.size() : 1;
  std::vector<Batch> batches;
  for (int64_t round = 0; round < count; round += size * mesh.data.size()) {
    const int64_t begin = std::min(count, round + size * mesh.data.rank());
    const auto mine = rows.subspan(begin, std::min(size, count - begin));
    batches.push_back(collate(mine, options, step, mesh.all.device(), length_multiple));
  }
  return batches;
}

int64_t TokenCounter::count(const std::vector<Batch>& batches, const Communicator& data) const {
  const Tensor mine = at::zeros({1}, batches.front().inputs.options());
  for (const Batch& batch : batches) mine.add_(tokens_in(batch));
  return gather(mine, data).sum().item<int64_t>();
}

Tensor TokenCounter::tokens_in(const Batch& batch) const { return batch.inputs.ne(pad_token).sum(); }

}  // namespace gradgate::builtin
