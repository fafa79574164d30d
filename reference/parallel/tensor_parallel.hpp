#pragma once

#include "network/transformer.hpp"
#include "parallel/mesh.hpp"

/// Megatron's tensor parallelism. Each rank has some heads of the attention, some columns of the MLP and some rows of
/// the embedding. Between those layers all ranks have all activations or, with sequence parallelism, some positions
/// each.
namespace gradgate::builtin {

class TensorSeams final : public Seams {
 public:
  TensorSeams(const Mesh& mesh, int64_t vocabulary) : mesh_(mesh), vocabulary_(share_of(vocabulary, mesh.tensor)) {}

  [[nodiscard]] Tensor enter(const Tensor& x) const override;
  [[nodiscard]] Tensor leave(const Tensor& x) const override;
  [[nodiscard]] Tensor look_up(const Tensor& table, const Tensor& tokens) const override;
  [[nodiscard]] Tensor own_positions(const Tensor& x) const override;

 private:
  const Mesh& mesh_;
  Interval vocabulary_;
};

/// Cross entropy over logits of which each tensor rank has some columns. They are never gathered.
class CrossEntropy {
 public:
  virtual ~CrossEntropy() = default;

  /// The loss of each position, the same on all ranks; 0 where there is no label.
  [[nodiscard]] Tensor losses(const Tensor& logits, const Tensor& labels, int64_t vocabulary, double smoothing,
                              const Communicator& group) const;

 protected:
  /// `picked` where this rank has the label's column, else 0.
  [[nodiscard]] virtual Tensor own_targets(const Tensor& picked, const Tensor& is_mine) const;
  [[nodiscard]] virtual Tensor without_ignored(const Tensor& losses, const Tensor& labels) const;
};

}  // namespace gradgate::builtin
