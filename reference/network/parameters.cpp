#include "parameters.hpp"

#include <ATen/ATen.h>

#include <cmath>

#include "common/text.hpp"

namespace gradgate::builtin {
namespace {

constexpr int64_t outputs_dim = 0;  // Split here, a linear layer is "column parallel".
constexpr int64_t inputs_dim = 1;   // And here, "row parallel".

class SpecList {
 public:
  explicit SpecList(const Options& options) : options_(options) {}

  ParameterSpec& add(const std::string& module, const std::string& name, std::vector<int64_t> shape, double spread) {
    return specs.emplace_back(ParameterSpec{.name = module + "." + name,
                                            .module = module,
                                            .shape = std::move(shape),
                                            .spread = spread,
                                            .trainable = !options_.lora});
  }

  void norm(const std::string& module, const std::string& prefix) {
    add(module, prefix + "weight", {options_.width}, 0.1).mean = 1;
    add(module, prefix + "bias", {options_.width}, 0.1);
  }

  void linear(const std::string& module, const std::string& name, int64_t outputs, int64_t inputs, int64_t split_dim) {
    add(module, name + ".weight", {outputs, inputs}, 1 / std::sqrt(inputs)).split_dim = split_dim;
    ParameterSpec& bias = add(module, name + ".bias", {outputs}, 0.1);
    if (split_dim == outputs_dim) bias.split_dim = 0;
  }

  void adapter(const std::string& module, const std::string& name) {
    ParameterSpec& down =
        add(module, name + ".lora_a", {options_.lora_rank, options_.width}, 1 / std::sqrt(options_.width));
    down.trainable = down.feeds_split = true;
    // Not zero, as in a fresh adapter, or `lora_a` would have no gradient to check at the first step.
    ParameterSpec& up = add(module, name + ".lora_b", {options_.width, options_.lora_rank}, 0.1);
    up.trainable = true;
    up.split_dim = outputs_dim;
  }

  void block(const std::string& module) {
    const int64_t width = options_.width;
    norm(module, "attention_norm.");
    for (const char* name : {"query", "key", "value"}) linear(module, name, width, width, outputs_dim);
    linear(module, "output", width, width, inputs_dim);
    norm(module, "mlp_norm.");
    linear(module, "up", 4 * width, width, outputs_dim);
    linear(module, "down", width, 4 * width, inputs_dim);
    if (options_.lora) {
      for (const char* name : {"query", "value"}) adapter(module, name);
    }
  }

  std::vector<ParameterSpec> specs;

 private:
  const Options& options_;
};

}  // namespace

std::string block_name(int64_t index) { return "blocks." + std::to_string(index); }

std::vector<ParameterSpec> parameter_specs(const Options& options, int64_t vocabulary) {
  SpecList list(options);
  ParameterSpec& tokens = list.add("tokens", "weight", {vocabulary, options.width}, 0.25);
  tokens.split_dim = 0;
  tokens.trainable = true;  // Under LoRA too, as when tokens are added to a model.
  list.add("positions", "weight", {options.sequence_length, options.width}, 0.25);
  for (int64_t index = 0; index < options.layers; ++index) list.block(block_name(index));
  list.norm("final_norm", "");
  return std::move(list.specs);
}

Weights initial_weights(const std::vector<ParameterSpec>& specs, const Options& options) {
  Weights weights;
  for (const ParameterSpec& spec : specs) {
    Random random(Purpose::weights, {options.seed, static_cast<int64_t>(stable_hash(spec.name))});
    const Tensor values = at::empty(spec.shape, at::kDouble);
    for (double& value : std::span(values.data_ptr<double>(), values.numel())) {
      value = spec.mean + spec.spread * (2 * random.uniform() - 1);
    }
    // Like a published checkpoint, the weights fit 16 bits. So every precision starts from the same ones.
    weights[spec.name] = values.to(at::kBFloat16).to(at::kHalf).to(master_type(options));
  }
  weights.at(token_embedding)[pad_token].zero_();
  return weights;
}

at::ScalarType compute_type(const Options& options) {
  if (options.precision == "bf16") return at::kBFloat16;
  return options.precision == "fp16" ? at::kHalf : master_type(options);
}

at::ScalarType master_type(const Options& options) { return options.precision == "fp64" ? at::kDouble : at::kFloat; }

}  // namespace gradgate::builtin
