#include "tensor_parallel.hpp"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

namespace gradgate::builtin {
namespace {

using Transfer = Tensor (*)(const Communicator&, const Tensor&);

Tensor unchanged(const Communicator& /*group*/, const Tensor& x) { return x.view_as(x); }

Tensor summed(const Communicator& group, const Tensor& x) {
  Tensor sum = x.clone(at::MemoryFormat::Contiguous);
  group.all_reduce(sum);
  return sum;
}

Tensor positions_gathered(const Communicator& group, const Tensor& x) {
  return group.all_gather(x).transpose(0, 1).flatten(1, 2);
}

Tensor summed_and_positions_scattered(const Communicator& group, const Tensor& x) {
  return group.reduce_scatter(x.unflatten(1, {group.size(), -1}).transpose(0, 1));
}

struct GroupReference : torch::CustomClassHolder {
  explicit GroupReference(const Communicator& group) : group(group) {}
  const Communicator& group;
};

/// One collective on the way forward, and its transpose on the way back.
template <Transfer Forward, Transfer Backward>
struct Collective : torch::autograd::Function<Collective<Forward, Backward>> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Communicator* group) {
    context->saved_data["group"] = c10::IValue::make_capsule(c10::make_intrusive<GroupReference>(*group));
    return Forward(*group, x);
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context, const std::vector<Tensor>& gradients) {
    const auto saved = c10::static_intrusive_pointer_cast<GroupReference>(context->saved_data["group"].toCapsule());
    return {Backward(saved->group, gradients[0]), Tensor()};
  }
};

using Share = Collective<unchanged, summed>;
using Sum = Collective<summed, unchanged>;
using GatherPositions = Collective<positions_gathered, summed_and_positions_scattered>;
using SumAndScatterPositions = Collective<summed_and_positions_scattered, positions_gathered>;

Tensor is_within(const Tensor& tokens, Interval interval) {
  return tokens.ge(interval.begin) & tokens.lt(interval.end);
}

/// Tokens as indices into this rank's share. Those of other ranks get some valid index, and must be masked.
Tensor local_index(const Tensor& tokens, Interval interval) {
  return (tokens - interval.begin).clamp(0, interval.size() - 1);
}

}  // namespace

Tensor TensorSeams::enter(const Tensor& x) const {
  if (mesh_.tensor.size() == 1) return x;
  return mesh_.layout.sequence_parallel ? GatherPositions::apply(x, &mesh_.tensor) : Share::apply(x, &mesh_.tensor);
}

Tensor TensorSeams::leave(const Tensor& x) const {
  if (mesh_.tensor.size() == 1) return x;
  return mesh_.layout.sequence_parallel ? SumAndScatterPositions::apply(x, &mesh_.tensor)
                                        : Sum::apply(x, &mesh_.tensor);
}

Tensor TensorSeams::look_up(const Tensor& table, const Tensor& tokens) const {
  if (mesh_.tensor.size() == 1) return Seams::look_up(table, tokens);
  return Seams::look_up(table, local_index(tokens, vocabulary_)) * is_within(tokens, vocabulary_).unsqueeze(-1);
}

Tensor TensorSeams::own_positions(const Tensor& x) const {
  if (!mesh_.layout.sequence_parallel) return x;
  const Interval share = share_of(x.size(1), mesh_.tensor);
  return x.narrow(1, share.begin, share.size());
}

Tensor CrossEntropy::losses(const Tensor& logits, const Tensor& labels, int64_t vocabulary, double smoothing,
                            const Communicator& group) const {
  if (group.size() == 1) {
    return at::cross_entropy_loss(logits.flatten(0, 1), labels.flatten(), {}, at::Reduction::None, no_label, smoothing)
        .view_as(labels);
  }
  const Tensor largest = logits.detach().amax(-1, /*keepdim=*/true);
  group.all_reduce(largest, Reduction::max);
  const Tensor shifted = logits - largest;

  const Interval mine = share_of(vocabulary, group);
  const Tensor picked = shifted.gather(-1, local_index(labels, mine).unsqueeze(-1)).squeeze(-1);
  const Tensor target = own_targets(picked, is_within(labels, mine));
  const Tensor sums = Sum::apply(at::stack({shifted.exp().sum(-1), target, shifted.sum(-1)}), &group);
  return without_ignored(sums[0].log() - (1 - smoothing) * sums[1] - smoothing * sums[2] / vocabulary, labels);
}

Tensor CrossEntropy::own_targets(const Tensor& picked, const Tensor& is_mine) const { return picked * is_mine; }

Tensor CrossEntropy::without_ignored(const Tensor& losses, const Tensor& labels) const {
  return losses.masked_fill(labels.eq(no_label), 0);
}

}  // namespace gradgate::builtin
