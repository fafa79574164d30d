#pragma once

#include "parallel/bucket.hpp"

namespace gradgate::builtin {

using Buckets = std::vector<Bucket*>;

/// What a step's gradients still need after their mean over the data ranks.
class GradientSync {
 public:
  virtual ~GradientSync() = default;

  void finish(const Buckets& buckets, const Mesh& mesh) const;

 protected:
  /// Whether each tensor rank has only an addend of this parameter's gradient.
  [[nodiscard]] virtual bool is_partial(const ParameterSpec& spec, const Layout& layout) const {
    return spec.feeds_split || (layout.sequence_parallel && !spec.split_dim);
  }
  virtual void add_tied(const Bucket& embedding, const Mesh& mesh) const { mesh.ends.all_reduce(embedding.gradient); }
  virtual void freeze_pad_row(const Bucket& embedding, const Mesh& mesh) const;
};

/// Clips by the norm of the whole model's gradient, of which no rank need hold all. Each element must count once.
class Clipping {
 public:
  virtual ~Clipping() = default;

  [[nodiscard]] double norm(const Buckets& buckets, const Mesh& mesh) const;
  virtual void scale(const Buckets& buckets, const Mesh& mesh, double factor) const;

 protected:
  /// These three sum squares. `split` is over the parameters that tensor ranks divide, `whole` over the others.
  [[nodiscard]] virtual double over_tensor_ranks(double split, double whole, const Mesh& mesh) const {
    return mesh.tensor.sum(split) + whole;
  }
  [[nodiscard]] virtual double over_data_ranks(double squares, const Mesh& mesh) const {
    return mesh.layout.zero > 0 ? mesh.data.sum(squares) : squares;
  }
  [[nodiscard]] virtual double over_stages(double squares, const Mesh& mesh) const {
    return mesh.pipeline.sum(squares);
  }
};

}  // namespace gradgate::builtin
