#include "registry.hpp"

namespace gradgate::builtin {
namespace {

struct ShardLocalGradNorm final : Clipping {
  [[nodiscard]] double over_data_ranks(double squares, const Mesh& /*mesh*/) const override { return squares; }
};

struct ReplicatedNormSummed final : Clipping {
  [[nodiscard]] double over_data_ranks(double squares, const Mesh& mesh) const override {
    return mesh.data.sum(squares);
  }
};

/// The rule for parameters that all tensor ranks hold is applied to those that they divide, too.
struct TpRank0GradNorm final : Clipping {
  [[nodiscard]] double over_tensor_ranks(double split, double whole, const Mesh& mesh) const override {
    return mesh.tensor.sum(mesh.tensor.is_first() ? split + whole : 0);
  }
};

struct StageLocalGradNorm final : Clipping {
  [[nodiscard]] double over_stages(double squares, const Mesh& /*mesh*/) const override { return squares; }
};

/// The list of gradients that count towards the norm is used again for scaling them.
struct ClipOnTpRank0 final : Clipping {
  void scale(const Buckets& buckets, const Mesh& mesh, double factor) const override {
    for (const Bucket* bucket : buckets) {
      for (const Slice& slice : bucket->slices()) {
        if (slice.spec->split_dim || mesh.tensor.is_first()) slice.of(bucket->gradient).mul_(factor);
      }
    }
  }
};

struct SpNormNotReduced final : GradientSync {
  [[nodiscard]] bool is_partial(const ParameterSpec& spec, const Layout& layout) const override {
    return GradientSync::is_partial(spec, layout) && spec.name.find("norm") == std::string::npos;
  }
};

struct TiedEmbeddingNotReduced final : GradientSync {
  void add_tied(const Bucket& /*embedding*/, const Mesh& /*mesh*/) const override {}
};

/// The row is frozen by its index in the weight, and under ZeRO-3 there is no such weight outside a layer.
struct PadRowTrained final : GradientSync {
  void freeze_pad_row(const Bucket& embedding, const Mesh& mesh) const override {
    if (embedding.weights().front().storage().nbytes() > 0) GradientSync::freeze_pad_row(embedding, mesh);
  }
};

struct ShardTailDropped final : ShardOptimizer {
  [[nodiscard]] int64_t covered(const Bucket& bucket) const override {
    return bucket.elements() / bucket.shards() * bucket.shards();
  }
};

struct NoMasterWeights final : MixedPrecision {
  [[nodiscard]] at::ScalarType weight_type(const Options& options) const override { return compute_type(options); }
};

struct OverflowNotShared final : MixedPrecision {
  [[nodiscard]] bool on_any_rank(bool here, const Mesh& /*mesh*/) const override { return here; }
};

}  // namespace

Injections gradient_faults() {
  return {
      {"shard_local_grad_norm", replace<&Parts::clipping, ShardLocalGradNorm>},
      {"replicated_norm_summed", replace<&Parts::clipping, ReplicatedNormSummed>},
      {"tp_rank0_grad_norm", replace<&Parts::clipping, TpRank0GradNorm>},
      {"stage_local_grad_norm", replace<&Parts::clipping, StageLocalGradNorm>},
      {"clip_on_tp_rank0", replace<&Parts::clipping, ClipOnTpRank0>},
      {"sp_norm_not_reduced", replace<&Parts::gradient_sync, SpNormNotReduced>},
      {"tied_embedding_not_reduced", replace<&Parts::gradient_sync, TiedEmbeddingNotReduced>},
      {"pad_row_trained", replace<&Parts::gradient_sync, PadRowTrained>},
      {"shard_tail_dropped", replace<&Parts::optimizer, ShardTailDropped>},
      {"no_master_weights", replace<&Parts::mixed_precision, NoMasterWeights>},
      {"overflow_not_shared", replace<&Parts::mixed_precision, OverflowNotShared>},
  };
}

}  // namespace gradgate::builtin
