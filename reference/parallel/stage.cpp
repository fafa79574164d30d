#include <ranges>

#include "stage.hpp"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

namespace gradgate::builtin {

Stage::Stage(const Options& options, const std::vector<ParameterSpec>& specs, const Weights& whole, const Mesh& mesh,
             at::ScalarType master_type)
    : options_(options),
      mesh_(mesh),
      seams_(mesh, whole.at(token_embedding).size(0)),
      model_(options, weights_, seams_) {
  // A module has a bucket for its trained parameters and one for its frozen ones. Two layers may use the same module.
  std::map<std::pair<std::string, bool>, Bucket*> made;
  const auto buckets_of = [&](const std::vector<std::string>& modules) {
    std::vector<Bucket*> buckets;
    for (const std::string& module : modules) {
      for (const bool trainable : {true, false}) {
        std::vector<const ParameterSpec*> members;
        for (const ParameterSpec& spec : specs) {
          if (spec.module == module && spec.trainable == trainable) members.push_back(&spec);
        }
        if (members.empty()) continue;
        Bucket*& bucket = made[{module, trainable}];
        if (bucket == nullptr)
          bucket = &buckets_.emplace_back(members, whole, mesh, compute_type(options), master_type);
        buckets.push_back(bucket);
      }
    }
    return buckets;
  };

  if (mesh.pipeline.is_first()) {
    layers_.push_back({buckets_of({"tokens", "positions"}),
                       [this](const Tensor&, const Batch& batch) { return model_.embed(batch); }});
  }
  const Interval blocks = share_of(options.layers, mesh.pipeline);
  for (int64_t i = blocks.begin; i < blocks.end; ++i) {
    layers_.push_back({buckets_of({block_name(i)}),
                       [this, i](const Tensor& x, const Batch& batch) { return model_.block(i, x, batch); }});
  }
  if (mesh.pipeline.is_last()) {
    layers_.push_back(
        {buckets_of({"final_norm", "tokens"}), [this](const Tensor& x, const Batch&) { return model_.logits(x); }});
  }

  for (Bucket& bucket : buckets_) {
    if (bucket.trainable()) trained_.push_back(&bucket);
    for (std::size_t i = 0; i < bucket.specs().size(); ++i) weights_[bucket.specs()[i]->name] = bucket.weights()[i];
  }
}

Tensor Stage::forward(Tensor input, const Batch& batch, Tape* tape) {
  const at::AutoGradMode keep_activations(tape != nullptr && !mesh_.layout.checkpointing);
  for (const Layer& layer : layers_) {
    if (input.defined()) input.requires_grad_(tape != nullptr);
    acquire(layer);
    const Tensor output = layer.run(input, batch);
    for (Bucket* bucket : layer.buckets) bucket->release();
    if (tape != nullptr) tape->emplace_back(input, output);
    input = output.detach();
  }
  return input;
}

Tensor Stage::backward(Tensor gradient, const Batch& batch, Tape tape) {
  for (auto& layer : std::views::reverse(layers_)) {
    auto [input, output] = std::move(tape.back());
    tape.pop_back();
    acquire(layer);
    if (mesh_.layout.checkpointing) output = layer.run(input, batch);
    gradient = backward_layer(layer, input, output, gradient);
    for (Bucket* bucket : layer.buckets) bucket->release();
  }
  return gradient;
}

Tensor Stage::backward_layer(const Layer& layer, const Tensor& input, const Tensor& output, const Tensor& gradient) {
  std::vector<Tensor> sources;
  int64_t passing_bytes = 0;
  for (const Bucket* bucket : layer.buckets) {
    if (!bucket->trainable()) continue;
    sources.insert(sources.end(), bucket->weights().begin(), bucket->weights().end());
    passing_bytes += bucket->elements() * bucket->weights().front().element_size();
  }
  if (input.defined()) sources.push_back(input);
  const std::vector<Tensor> gradients = torch::autograd::grad({output}, sources, {gradient});
  note_bytes(passing_bytes);

  std::span<const Tensor> rest = gradients;
  for (Bucket* bucket : layer.buckets) {
    if (!bucket->trainable()) continue;
    bucket->accumulate(rest.first(bucket->weights().size()));
    rest = rest.subspan(bucket->weights().size());
  }
  return input.defined() ? gradients.back() : Tensor();
}

Tensor Stage::empty_activation(const Batch& batch) const {
  const int64_t length = batch.inputs.size(1) / (mesh_.layout.sequence_parallel ? mesh_.tensor.size() : 1);
  return at::empty({batch.inputs.size(0), length, options_.width},
                   batch.inputs.options().dtype(compute_type(options_)));
}

void Stage::acquire(const Layer& layer) {
  for (Bucket* bucket : layer.buckets) bucket->acquire();
  note_bytes(0);
}

void Stage::note_bytes(int64_t passing_gradient) {
  int64_t parameters = 0;
  int64_t gradients = passing_gradient;
  for (const Bucket& bucket : buckets_) {
    parameters += bucket.parameter_bytes();
    gradients += bucket.gradient_bytes();
  }
  peak_bytes_["parameters"] = std::max(peak_bytes_["parameters"], parameters);
  peak_bytes_["gradients"] = std::max(peak_bytes_["gradients"], gradients);
}

const std::map<std::string, int64_t>& Stage::peak_bytes() {
  int64_t& optimizer = peak_bytes_["optimizer"] = 0;
  for (const Bucket* bucket : trained_) {
    for (const Tensor& moment : bucket->moments) optimizer += static_cast<int64_t>(moment.storage().nbytes());
  }
  return peak_bytes_;
}

}  // namespace gradgate::builtin
