#include "batch.hpp"

#include <ATen/ATen.h>

#include <algorithm>

namespace gradgate::builtin {
namespace {

Tensor visible_keys(const Tensor& inputs, bool causal) {
  const int64_t length = inputs.size(1);
  const Tensor tokens = inputs.ne(pad_token).view({-1, 1, 1, length});
  // Padding sees itself, or a row with no token would take the softmax of nothing.
  const Tensor visible = tokens.logical_or(at::eye(length, tokens.options()));
  return causal ? visible.tril() : visible;
}

}  // namespace

Batch collate(std::span<const Row> rows, const Options& options, int64_t step, at::Device device, int64_t multiple) {
  const std::vector<Row> filler(1);
  if (rows.empty()) rows = filler;
  int64_t length = options.padding == "fixed" ? options.sequence_length : 1;
  for (const Row& row : rows) length = std::max<int64_t>(length, std::ssize(row.inputs));
  length = (length + multiple - 1) / multiple * multiple;

  const int64_t count = std::ssize(rows);
  const Tensor inputs = at::full({count, length}, pad_token, at::kLong);
  const Tensor labels = at::full({count, length}, no_label, at::kLong);
  const Tensor weights = at::empty({count, 1}, at::kDouble);
  Batch batch{.step = step};
  for (int64_t i = 0; i < count; ++i) {
    const Row& row = rows[i];
    std::ranges::copy(row.inputs, inputs.data_ptr<int64_t>() + i * length);
    std::ranges::copy(row.labels, labels.data_ptr<int64_t>() + i * length);
    weights.data_ptr<double>()[i] = row.weight;
    batch.row_ids.push_back(row.id);
    batch.label_weight +=
        row.weight * static_cast<double>(std::ssize(row.labels) - std::ranges::count(row.labels, no_label));
  }
  batch.inputs = inputs.to(device);
  batch.labels = labels.to(device);
  batch.weights = weights.to(device);
  batch.visible = visible_keys(batch.inputs, options.model == "causal");
  return batch;
}

}  // namespace gradgate::builtin
