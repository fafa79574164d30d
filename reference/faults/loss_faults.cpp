#include <ATen/ATen.h>

#include "registry.hpp"

namespace gradgate::builtin {
namespace {

double or_one(double count) { return count > 0 ? count : 1; }

struct MeanOfMeans final : LossScaling {
  [[nodiscard]] double label_count(const Window& window, const Batch& batch) const override {
    return window.accumulation > 1 ? or_one(batch.label_weight) : LossScaling::label_count(window, batch);
  }
};

struct RankLocalTokenCount final : LossScaling {
  [[nodiscard]] double label_count(const Window& window, const Batch& /*batch*/) const override {
    return or_one(window.rank_labels) / static_cast<double>(window.micro_batches);
  }
};

struct CustomLossNotRescaled final : LossScaling {
  [[nodiscard]] double custom_loss_factor(const Window& window) const override {
    return static_cast<double>(window.micro_batches);
  }
};

struct EvalLossRescaled final : LossScaling {
  [[nodiscard]] double evaluation_loss(double sum, double labels, int64_t ranks) const override {
    return sum / labels * static_cast<double>(ranks);
  }
};

struct DivideAfterBackward final : LossScaling {
  [[nodiscard]] Tensor for_backward(const Tensor& loss, const Window& /*window*/) const override { return loss; }
};

struct DivideTwice final : LossScaling {
  [[nodiscard]] Tensor for_backward(const Tensor& loss, const Window& window) const override {
    return LossScaling::for_backward(loss, window) / window.accumulation;
  }
};

struct ShortWindowFullDivisor final : LossScaling {
  [[nodiscard]] double divisor(const Window& window) const override { return static_cast<double>(window.accumulation); }
};

struct TpIgnoreIndex final : CrossEntropy {
  [[nodiscard]] Tensor without_ignored(const Tensor& losses, const Tensor& /*labels*/) const override { return losses; }
};

/// Each rank takes a mean, to be weighted by its count. That is the same, until a count is 0.
struct TpEmptyShardNan final : CrossEntropy {
  [[nodiscard]] Tensor own_targets(const Tensor& picked, const Tensor& is_mine) const override {
    const Tensor count = is_mine.sum();
    return picked * is_mine / count * count;
  }
};

}  // namespace

Injections loss_faults() {
  return {
      {"mean_of_means", replace<&Parts::loss_scaling, MeanOfMeans>},
      {"rank_local_token_count", replace<&Parts::loss_scaling, RankLocalTokenCount>},
      {"custom_loss_not_rescaled", replace<&Parts::loss_scaling, CustomLossNotRescaled>},
      {"eval_loss_rescaled", replace<&Parts::loss_scaling, EvalLossRescaled>},
      {"divide_after_backward", replace<&Parts::loss_scaling, DivideAfterBackward>},
      {"divide_twice", replace<&Parts::loss_scaling, DivideTwice>},
      {"short_window_full_divisor", replace<&Parts::loss_scaling, ShortWindowFullDivisor>},
      {"tp_ignore_index", replace<&Parts::cross_entropy, TpIgnoreIndex>},
      {"tp_empty_shard_nan", replace<&Parts::cross_entropy, TpEmptyShardNan>},
  };
}

}  // namespace gradgate::builtin
