#include "transformer.hpp"

#include <ATen/ATen.h>

namespace gradgate::builtin {
namespace {

/// A GPU multiplies 16-bit operands and sums in fp32. On a CPU, widening them first does the same, and is far quicker.
Tensor operand(const Tensor& x) { return x.defined() && x.is_cpu() ? widened(x) : x; }

Tensor product(const Tensor& x, const Tensor& weight, const Tensor& bias = {}) {
  return at::linear(operand(x), operand(weight), operand(bias)).to(x.scalar_type());
}

}  // namespace

Tensor widened(const Tensor& x) { return x.element_size() == 2 ? x.to(at::kFloat) : x; }

Tensor Seams::look_up(const Tensor& table, const Tensor& tokens) const {
  return at::embedding(widened(table), tokens).to(table.scalar_type());  // Backward sums many rows into one.
}

Tensor Transformer::embed(const Batch& batch) const {
  const Tensor tokens = seams_.leave(seams_.look_up(weights_.at(token_embedding), batch.inputs));
  // Only padding lies beyond the last position.
  const Tensor places =
      at::arange(batch.inputs.size(1), batch.inputs.options()).clamp_max(options_.sequence_length - 1);
  const Tensor positions = at::embedding(weights_.at("positions.weight"), places.unsqueeze(0));
  return dropout(0, tokens + seams_.own_positions(positions), batch);
}

Tensor Transformer::block(int64_t index, const Tensor& x, const Batch& batch) const {
  const std::string name = block_name(index);
  const Tensor attended = attention(name, seams_.enter(norm(name + ".attention_norm", x)), batch);
  const Tensor y = x + dropout(2 * index + 1, row_linear(name + ".output", attended), batch);
  const Tensor hidden = at::gelu(column_linear(name + ".up", seams_.enter(norm(name + ".mlp_norm", y))));
  return y + dropout(2 * index + 2, row_linear(name + ".down", hidden), batch);
}

Tensor Transformer::logits(const Tensor& x) const {
  return widened(product(seams_.enter(norm("final_norm", x)), weights_.at(token_embedding)));
}

Tensor Transformer::norm(const std::string& name, const Tensor& x) const {
  const Tensor weight = widened(weights_.at(name + ".weight"));
  const Tensor bias = widened(weights_.at(name + ".bias"));
  return at::layer_norm(widened(x), {options_.width}, weight, bias).to(x.scalar_type());
}

Tensor Transformer::column_linear(const std::string& name, const Tensor& x) const {
  Tensor y = product(x, weights_.at(name + ".weight"), weights_.at(name + ".bias"));
  if (!weights_.contains(name + ".lora_a")) return y;
  return y + product(product(x, weights_.at(name + ".lora_a")), weights_.at(name + ".lora_b"));
}

Tensor Transformer::row_linear(const std::string& name, const Tensor& x) const {
  // The bias comes after the sum over tensor ranks, or each would add it.
  return seams_.leave(product(x, weights_.at(name + ".weight"))) + weights_.at(name + ".bias");
}

Tensor Transformer::attention(const std::string& block, const Tensor& x, const Batch& batch) const {
  const auto heads = [&](const char* name) {
    const Tensor projected = operand(column_linear(block + name, x));
    return projected.view({x.size(0), x.size(1), -1, options_.width / options_.heads}).transpose(1, 2);
  };
  const Tensor query = heads(".query");
  const Tensor key = heads(".key");
  const Tensor value = heads(".value");
  return at::scaled_dot_product_attention(query, key, value, batch.visible)
      .transpose(1, 2)
      .flatten(2)
      .to(x.scalar_type());
}

/// Each row draws its own mask, so neither the layout nor a recomputation changes what is dropped.
Tensor Transformer::dropout(int64_t site, const Tensor& x, const Batch& batch) const {
  if (options_.dropout == 0 || batch.step == 0) return x;
  const Tensor keep = at::empty({batch.inputs.size(0), batch.inputs.size(1), options_.width}, at::kBool);
  bool* next = keep.data_ptr<bool>();
  for (const int64_t row : batch.row_ids) {
    Random random(Purpose::dropout, {options_.seed, batch.step, row, site});
    next = std::generate_n(next, keep.stride(0), [&] { return random.uniform() >= options_.dropout; });
  }
  return x * seams_.own_positions(keep).to(x.device()) / (1 - options_.dropout);
}

}  // namespace gradgate::builtin
