#pragma once

#include "parallel/gradients.hpp"

namespace gradgate::builtin {

/// The learning rate once the schedule has moved `ticks` times.
double scheduled_rate(const Options& options, int64_t ticks);

/// AdamW, or SGD with momentum, on this rank's shard of a bucket.
class ShardOptimizer {
 public:
  virtual ~ShardOptimizer() = default;

  /// `count` numbers the updates from 1.
  void update(Bucket& bucket, const Options& options, double rate, int64_t count) const;

  static int moment_count(const Options& options) { return options.optimizer == "sgd" ? 1 : 2; }

 protected:
  /// The elements of the bucket that the shards of all ranks cover.
  [[nodiscard]] virtual int64_t covered(const Bucket& bucket) const { return bucket.elements(); }
};

/// Computes in 16 bits, but keeps weights in 32: a small update is below the last bit of a 16-bit weight.
class MixedPrecision {
 public:
  virtual ~MixedPrecision() = default;

  [[nodiscard]] virtual at::ScalarType weight_type(const Options& options) const { return master_type(options); }

  /// Whether any rank has a scaled gradient beyond fp16. All must leave the update out together.
  [[nodiscard]] bool overflowed(const Buckets& buckets, const Mesh& mesh) const;

 protected:
  [[nodiscard]] virtual bool on_any_rank(bool here, const Mesh& mesh) const { return mesh.all.sum(here ? 1 : 0) > 0; }
};

/// Multiplies the loss in fp16, so that small gradients do not vanish. It halves on an overflow, and doubles after a
/// run of steps without one.
struct LossScale {
  double value = 1;
  int64_t good_steps = 0;

  void adapt(bool overflowed, int64_t interval);
};

}  // namespace gradgate::builtin
