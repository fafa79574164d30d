#pragma once

#include <string>

#include "network/parameters.hpp"

namespace gradgate::builtin {

inline constexpr double label_smoothing = 0.1;

/// A 16-bit tensor as fp32, and any other as it is.
Tensor widened(const Tensor& x);

/// The places where a model that is split over tensor ranks differs from a whole one. This base is the whole one.
class Seams {
 public:
  virtual ~Seams() = default;

  /// Before layers whose outputs are split, and after a layer whose inputs are.
  [[nodiscard]] virtual Tensor enter(const Tensor& x) const { return x; }
  [[nodiscard]] virtual Tensor leave(const Tensor& x) const { return x; }

  /// The rows of the embedding for `tokens`. `leave` follows.
  [[nodiscard]] virtual Tensor look_up(const Tensor& table, const Tensor& tokens) const;

  /// Of a tensor of [rows, length, width], the positions that are held between `leave` and `enter`.
  [[nodiscard]] virtual Tensor own_positions(const Tensor& x) const { return x; }
};

/// A pre-norm transformer whose output layer is its embedding. It holds no tensors, so a trainer may keep them as it
/// likes.
class Transformer {
 public:
  Transformer(const Options& options, const Weights& weights, const Seams& seams)
      : options_(options), weights_(weights), seams_(seams) {}

  [[nodiscard]] Tensor embed(const Batch& batch) const;
  [[nodiscard]] Tensor block(int64_t index, const Tensor& x, const Batch& batch) const;
  /// At least fp32, as the loss needs.
  [[nodiscard]] Tensor logits(const Tensor& x) const;

 private:
  [[nodiscard]] Tensor norm(const std::string& name, const Tensor& x) const;
  [[nodiscard]] Tensor column_linear(const std::string& name, const Tensor& x) const;
  [[nodiscard]] Tensor row_linear(const std::string& name, const Tensor& x) const;
  [[nodiscard]] Tensor attention(const std::string& block, const Tensor& x, const Batch& batch) const;
  [[nodiscard]] Tensor dropout(int64_t site, const Tensor& x, const Batch& batch) const;

  const Options& options_;
  const Weights& weights_;
  const Seams& seams_;
};

}  // namespace gradgate::builtin
