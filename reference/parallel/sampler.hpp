#pragma once

#include <span>

#include "data/batch.hpp"
#include "parallel/mesh.hpp"

namespace gradgate::builtin {

struct DataPosition {
  int64_t epoch = 0;
  int64_t row = 0;
};

/// Every rank works out the same global batch, and takes its own rows of it.
class Sampler {
 public:
  virtual ~Sampler() = default;

  /// The rows of all ranks for `step`. Moves `position` past them.
  std::vector<Row> next(const Options& options, const Dataset& dataset, const Mesh& mesh, int64_t step,
                        DataPosition& position) const;

  /// What a checkpoint keeps.
  [[nodiscard]] virtual DataPosition saved_position(DataPosition position, const Options& /*options*/,
                                                    const Mesh& /*mesh*/) const {
    return position;
  }

 protected:
  [[nodiscard]] virtual std::vector<int64_t> order(const Dataset& dataset, int64_t seed, int64_t epoch,
                                                   const Mesh& /*mesh*/) const {
    return dataset.shuffled(seed, epoch);
  }
};

/// Deals `rows` to the data ranks, `size` at a time, and gives this rank's micro-batches. All ranks get equally many,
/// to keep their collectives in step: where rows run out, that is one of padding alone. No row is repeated or dropped.
std::vector<Batch> deal(std::span<const Row> rows, int64_t size, const Options& options, const Mesh& mesh,
                        int64_t step);

class TokenCounter {
 public:
  virtual ~TokenCounter() = default;

  /// The tokens in this step's micro-batches on all data ranks.
  [[nodiscard]] virtual int64_t count(const std::vector<Batch>& batches, const Communicator& data) const;

 protected:
  [[nodiscard]] virtual Tensor tokens_in(const Batch& batch) const;
  [[nodiscard]] virtual Tensor gather(const Tensor& count, const Communicator& data) const {
    return data.all_gather(count);
  }
};

}  // namespace gradgate::builtin
