#pragma once

#include <span>
#include <vector>

#include "network/parameters.hpp"
#include "parallel/mesh.hpp"

namespace gradgate::builtin {

/// The part of one parameter that lies in this rank's shard of a bucket.
struct Slice {
  const ParameterSpec* spec = nullptr;
  Shard place;        ///< In the whole parameter.
  Interval in_shard;  ///< In the bucket's `master`, `gradient` and `moments`.

  [[nodiscard]] Tensor of(const Tensor& shard) const { return shard.narrow(0, in_shard.begin, in_shard.size()); }
  /// The same elements of a tensor in the shape of the whole parameter.
  [[nodiscard]] Tensor cut_from(const Tensor& whole) const;
};

/// Some parameters, end to end in one buffer, so that one collective serves them all. ZeRO cuts the buffer into equal
/// shards, one for each data rank:
///
///   stage 1 keeps only its shard of the master weights and optimizer state,
///   stage 2 also only its shard of the gradient,
///   stage 3 also holds the other shards' weights only while a layer uses them.
class Bucket {
 public:
  Bucket(std::vector<const ParameterSpec*> specs, const Weights& whole, const Mesh& mesh, at::ScalarType compute_type,
         at::ScalarType master_type);

  /// The weights that the model computes with. They may be read only between `acquire` and `release`.
  [[nodiscard]] const std::vector<Tensor>& weights() const { return weights_; }
  void acquire();
  void release();

  /// Takes one micro-batch's gradient of each of `weights`.
  void accumulate(std::span<const Tensor> gradients);
  /// Makes `gradient` the mean over the data ranks.
  void reduce();
  void clear_gradient() const;

  /// Brings an update of `master` to the weights of all data ranks.
  void publish();

  [[nodiscard]] const std::vector<const ParameterSpec*>& specs() const { return specs_; }
  [[nodiscard]] const std::vector<Slice>& slices() const { return slices_; }
  [[nodiscard]] bool trainable() const { return specs_.front()->trainable; }
  [[nodiscard]] bool is_embedding() const { return specs_.front()->name == token_embedding; }
  [[nodiscard]] int64_t elements() const { return elements_; }
  [[nodiscard]] int64_t shards() const { return shards_; }
  [[nodiscard]] Interval shard() const { return shard_; }

  /// What its buffers take at this moment.
  [[nodiscard]] int64_t parameter_bytes() const;
  [[nodiscard]] int64_t gradient_bytes() const;

  /// This rank's shard of each. A frozen bucket has only the first.
  Tensor master;
  Tensor gradient;
  std::vector<Tensor> moments;

 private:
  void gather();

  std::vector<const ParameterSpec*> specs_;
  const Mesh& mesh_;
  int64_t elements_ = 0;
  int64_t shards_;
  Interval shard_;  ///< In `flat_`, which is padded so that the shards are equal.
  Tensor flat_;
  Tensor accumulated_;  ///< Up to stage 1 the whole gradient, of which `gradient` is a view; then `gradient` itself.
  std::vector<Tensor> weights_;
  std::vector<Slice> slices_;
};

}  // namespace gradgate::builtin
