#include "communicator.hpp"

#include <ATen/ATen.h>

namespace gradgate::builtin {
namespace {

/// A back end's error says what went wrong. This adds where.
template <typename Action>
void name_failure(const char* call, Action action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(c10::str(call, ": ", error.what()));
  }
}

}  // namespace

void Communicator::enter(const char* call, const Tensor& values, Place place, std::optional<int> peer) const {
  if (size() > 1) recorder_->collective(call, members_, values, peer, place.file_name(), place.line());
  if (values.device() != device_) {
    throw std::invalid_argument(
        c10::str(call, ": the tensor is on ", values.device(), ", but this group communicates on ", device_));
  }
}

void Communicator::all_reduce(const Tensor& values, Reduction reduction, Place place) const {
  enter("all_reduce", values, place);
  if (size() == 1) return;
  const Tensor dense = values.contiguous();
  name_failure("all_reduce", [&] { backend_->all_reduce(dense, reduction); });
  if (!dense.is_same(values)) values.copy_(dense);
}

double Communicator::sum(double value, Place place) const {
  if (size() == 1) return value;
  const Tensor total = at::full({1}, value, at::device(device_).dtype(at::kDouble));
  all_reduce(total, Reduction::sum, place);
  return total.item<double>();
}

Tensor Communicator::all_gather(const Tensor& mine, Place place) const {
  enter("all_gather", mine, place);
  if (size() == 1) return mine.unsqueeze(0);
  std::vector<std::int64_t> shape = mine.sizes().vec();
  shape.insert(shape.begin(), size());
  Tensor all = at::empty(shape, mine.options());
  name_failure("all_gather", [&] { backend_->all_gather(all, mine.contiguous()); });
  return all;
}

Tensor Communicator::reduce_scatter(const Tensor& all, Place place) const {
  enter("reduce_scatter", all, place);
  if (all.dim() == 0 || all.size(0) != size()) {
    throw std::invalid_argument(
        c10::str("reduce_scatter: a tensor of ", all.sizes(), " has no entry for each of ", size(), " ranks"));
  }
  if (size() == 1) return all[0];
  Tensor mine = at::empty(all.sizes().slice(1), all.options());
  name_failure("reduce_scatter", [&] { backend_->reduce_scatter(mine, all.contiguous()); });
  return mine;
}

void Communicator::exchange(const Tensor& outgoing, const Tensor& incoming, int peer, Place place) const {
  if (!outgoing.defined() && !incoming.defined()) return;
  if (peer < 0 || peer >= size() || peer == rank_)
    throw std::invalid_argument(c10::str("exchange: no other rank ", peer));
  if (outgoing.defined()) enter("send", outgoing, place, members_[peer]);
  if (incoming.defined()) enter("recv", incoming, place, members_[peer]);
  if (incoming.defined() && !incoming.is_contiguous())
    throw std::invalid_argument("recv: the tensor is not contiguous");
  name_failure(incoming.defined() ? "recv" : "send",
               [&] { backend_->exchange(outgoing.defined() ? outgoing.contiguous() : outgoing, incoming, peer); });
}

void Communicator::barrier(Place place) const {
  const Tensor token = at::zeros({1}, at::device(device_));
  enter("barrier", token, place);
  if (size() > 1) name_failure("barrier", [&] { backend_->all_reduce(token, Reduction::sum); });
}

}  // namespace gradgate::builtin
