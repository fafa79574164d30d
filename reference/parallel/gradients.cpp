#include "gradients.hpp"

#include <ATen/ATen.h>

namespace gradgate::builtin {

void GradientSync::finish(const Buckets& buckets, const Mesh& mesh) const {
  std::vector<Tensor> partial;
  for (const Bucket* bucket : buckets) {
    if (bucket->is_embedding()) {
      add_tied(*bucket, mesh);
      freeze_pad_row(*bucket, mesh);
    }
    for (const Slice& slice : bucket->slices()) {
      if (is_partial(*slice.spec, mesh.layout)) partial.push_back(slice.of(bucket->gradient));
    }
  }
  if (partial.empty()) return;

  const Tensor sums = at::cat(partial);
  mesh.tensor.all_reduce(sums);
  int64_t start = 0;
  for (const Tensor& gradient : partial) {
    gradient.copy_(sums.narrow(0, start, gradient.numel()));
    start += gradient.numel();
  }
}

/// The output layer gives the pad row a gradient. It is the first row, but a shard may end inside it.
void GradientSync::freeze_pad_row(const Bucket& embedding, const Mesh& mesh) const {
  static_assert(pad_token == 0);
  const int64_t held = embedding.specs().front()->shape[1] - embedding.shard().begin;
  if (mesh.tensor.is_first() && held > 0) embedding.gradient.slice(0, 0, held).zero_();
}

double Clipping::norm(const Buckets& buckets, const Mesh& mesh) const {
  double split = 0;
  double whole = 0;
  for (const Bucket* bucket : buckets) {
    if (bucket->is_embedding() && !mesh.pipeline.is_first()) continue;  // The first stage counts it.
    const Tensor squares = bucket->gradient.to(at::kDouble).square();
    for (const Slice& slice : bucket->slices())
      (slice.spec->split_dim ? split : whole) += slice.of(squares).sum().item<double>();
  }
  return std::sqrt(over_stages(over_data_ranks(over_tensor_ranks(split, whole, mesh), mesh), mesh));
}

void Clipping::scale(const Buckets& buckets, const Mesh& /*mesh*/, double factor) const {
  for (const Bucket* bucket : buckets) bucket->gradient.mul_(factor);
}

}  // namespace gradgate::builtin
