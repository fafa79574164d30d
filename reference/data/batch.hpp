#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "data/dataset.hpp"

namespace gradgate::builtin {

using at::Tensor;

/// Rows padded to one length, as tensors of [rows, length].
struct Batch {
  Tensor inputs;
  Tensor labels;
  Tensor weights;  ///< [rows, 1], in fp64.
  Tensor visible;  ///< [rows, 1, length, length]: which keys each position attends to.
  std::vector<int64_t> row_ids;
  int64_t step = 0;         ///< 0 in evaluation, which has no dropout.
  double label_weight = 0;  ///< The number of labels, each counted with its row's weight.
};

/// Pads to the longest row or to `sequence_length`, and on to a multiple of `multiple`. No rows give one of padding.
Batch collate(std::span<const Row> rows, const Options& options, int64_t step, at::Device device, int64_t multiple = 1);

}  // namespace gradgate::builtin
