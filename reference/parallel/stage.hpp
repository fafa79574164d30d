#pragma once

#include <deque>
#include <functional>
#include <map>

#include "parallel/bucket.hpp"
#include "parallel/tensor_parallel.hpp"

namespace gradgate::builtin {

/// The layers of the model that this rank runs: all of them, without a pipeline. It runs one at a time in both
/// directions, which is what lets ZeRO-3 free weights, and checkpointing drop activations, between them.
class Stage {
 public:
  /// What a micro-batch's forward pass leaves for its backward pass: each layer's input and output.
  using Tape = std::vector<std::pair<Tensor, Tensor>>;

  Stage(const Options& options, const std::vector<ParameterSpec>& specs, const Weights& whole, const Mesh& mesh,
        at::ScalarType master_type);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  /// The first stage has no `input`, and the last one's output is logits. Evaluation passes no `tape`.
  Tensor forward(Tensor input, const Batch& batch, Tape* tape);
  /// Adds to the buckets' gradients, and gives the gradient of the input.
  Tensor backward(Tensor gradient, const Batch& batch, Tape tape);

  /// Room for what passes between stages.
  [[nodiscard]] Tensor empty_activation(const Batch& batch) const;

  [[nodiscard]] const std::deque<Bucket>& buckets() const { return buckets_; }
  [[nodiscard]] const std::vector<Bucket*>& trained() const { return trained_; }

  /// The most that it has held of `parameters`, `gradients` and `optimizer`.
  const std::map<std::string, int64_t>& peak_bytes();

 private:
  struct Layer {
    std::vector<Bucket*> buckets;
    std::function<Tensor(const Tensor&, const Batch&)> run;
  };

  void acquire(const Layer& layer);
  void note_bytes(int64_t passing_gradient);
  Tensor backward_layer(const Layer& layer, const Tensor& input, const Tensor& output, const Tensor& gradient);

  const Options& options_;
  const Mesh& mesh_;
  std::deque<Bucket> buckets_;
  std::vector<Bucket*> trained_;
  Weights weights_;
  TensorSeams seams_;
  Transformer model_;
  std::vector<Layer> layers_;
  std::map<std::string, int64_t> peak_bytes_;
};

}  // namespace gradgate::builtin
