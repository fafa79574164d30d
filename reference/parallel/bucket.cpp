#include "bucket.hpp"

#include <ATen/ATen.h>

namespace gradgate::builtin {
namespace {

/// The box of a parameter that this tensor rank holds.
Shard box_of(const ParameterSpec& spec, const Communicator& tensor_group) {
  Shard box{.shape = spec.shape, .offset = std::vector<int64_t>(spec.shape.size()), .size = spec.shape};
  if (spec.split_dim) {
    const Interval share = share_of(spec.shape[*spec.split_dim], tensor_group);
    box.offset[*spec.split_dim] = share.begin;
    box.size[*spec.split_dim] = share.size();
  }
  return box;
}

Tensor cut_box(Tensor whole, const Shard& box) {
  for (int64_t dim = 0; dim < whole.dim(); ++dim) whole = whole.narrow(dim, box.offset[dim], box.size[dim]);
  return whole;
}

/// End to end, and then zeros up to `size`.
Tensor concatenated(std::span<const Tensor> tensors, int64_t size) {
  std::vector<Tensor> parts;
  for (const Tensor& tensor : tensors) {
    parts.push_back(tensor.flatten());
    size -= tensor.numel();
  }
  if (size > 0) parts.push_back(at::zeros({size}, parts.front().options()));
  return at::cat(parts);
}

/// Frees or restores the memory under a tensor and all its views, those that autograd has saved included.
void resize_storage(const Tensor& tensor, std::size_t bytes) {
  const at::Storage& storage = tensor.storage();
  storage.set_data_ptr_noswap(storage.allocator()->allocate(bytes));
  storage.set_nbytes(bytes);
}

int64_t storage_bytes(const Tensor& tensor) {
  return tensor.defined() ? static_cast<int64_t>(tensor.storage().nbytes()) : 0;
}

}  // namespace

Tensor Slice::cut_from(const Tensor& whole) const {
  return cut_box(whole, place).flatten().narrow(0, place.range ? place.range->first : 0, in_shard.size());
}

Bucket::Bucket(std::vector<const ParameterSpec*> specs, const Weights& whole, const Mesh& mesh,
               at::ScalarType compute_type, at::ScalarType master_type)
    : specs_(std::move(specs)), mesh_(mesh), shards_(mesh.layout.zero > 0 ? mesh.data.size() : 1) {
  std::vector<Tensor> boxes;
  for (const ParameterSpec* spec : specs_) {
    boxes.push_back(cut_box(whole.at(spec->name), box_of(*spec, mesh.tensor)));
    elements_ += boxes.back().numel();
  }
  const int64_t shard_size = (elements_ + shards_ - 1) / shards_;
  shard_.begin = shards_ > 1 ? mesh.data.rank() * shard_size : 0;
  shard_.end = shard_.begin + shard_size;
  const auto own_shard = [&](const Tensor& flat) { return flat.narrow(0, shard_.begin, shard_size); };

  const Tensor exact = concatenated(boxes, shard_size * shards_).to(mesh.all.device());
  flat_ = exact.to(compute_type);
  const bool needs_copy = master_type != compute_type || mesh.layout.zero == 3;
  master = own_shard(needs_copy ? exact : flat_).to(master_type, /*non_blocking=*/false, needs_copy);
  if (trainable()) {
    accumulated_ = at::zeros_like(mesh.layout.zero < 2 ? exact : own_shard(exact));
    gradient = mesh.layout.zero < 2 ? own_shard(accumulated_) : accumulated_;
  }

  int64_t start = 0;
  for (std::size_t i = 0; i < specs_.size(); ++i) {
    // `variable_data` shares the memory but not the version, so autograd does not mind when it is filled again.
    weights_.push_back(flat_.narrow(0, start, boxes[i].numel()).view(boxes[i].sizes()).variable_data());
    weights_.back().requires_grad_(trainable());
    const Interval held{std::max(start, shard_.begin), std::min(start + boxes[i].numel(), shard_.end)};
    Slice slice{specs_[i], box_of(*specs_[i], mesh.tensor), {held.begin - shard_.begin, held.end - shard_.begin}};
    if (held.size() < boxes[i].numel()) slice.place.range = {held.begin - start, held.end - start};
    if (held.size() > 0) slices_.push_back(std::move(slice));
    start += boxes[i].numel();
  }
  release();
}

void Bucket::gather() {
  const Tensor mine = master.to(flat_.scalar_type());
  flat_.copy_(mesh_.layout.zero == 0 ? mine : mesh_.data.all_gather(mine).view(-1));
}

void Bucket::acquire() {
  if (mesh_.layout.zero < 3) return;
  resize_storage(flat_, flat_.nbytes());
  gather();
}

void Bucket::release() {
  if (mesh_.layout.zero == 3) resize_storage(flat_, 0);
}

void Bucket::publish() {
  if (mesh_.layout.zero < 3) gather();
}

void Bucket::accumulate(std::span<const Tensor> gradients) {
  const Tensor flat = concatenated(gradients, flat_.numel()).to(gradient.scalar_type());
  if (mesh_.layout.zero < 2) {
    accumulated_.add_(flat);
  } else {
    accumulated_.add_(mesh_.data.reduce_scatter(flat.view({shards_, -1})), 1.0 / mesh_.data.size());
  }
}

void Bucket::reduce() {
  if (mesh_.layout.zero >= 2) return;  // Done with each micro-batch.
  mesh_.data.all_reduce(accumulated_);
  accumulated_.div_(mesh_.data.size());
}

void Bucket::clear_gradient() const { accumulated_.zero_(); }

int64_t Bucket::parameter_bytes() const {
  return storage_bytes(flat_) + (master.is_alias_of(flat_) ? 0 : storage_bytes(master));
}

int64_t Bucket::gradient_bytes() const { return storage_bytes(accumulated_); }

}  // namespace gradgate::builtin
