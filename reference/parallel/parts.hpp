#pragma once

#include <memory>

#include "parallel/accumulation.hpp"
#include "parallel/gradients.hpp"
#include "parallel/optimizer.hpp"
#include "parallel/sampler.hpp"
#include "parallel/tensor_parallel.hpp"

namespace gradgate::builtin {

/// The pieces of the parallel trainer that can be replaced, each on its own. They hold no state.
struct Parts {
  std::unique_ptr<Sampler> sampler = std::make_unique<Sampler>();
  std::unique_ptr<TokenCounter> token_counter = std::make_unique<TokenCounter>();
  std::unique_ptr<CrossEntropy> cross_entropy = std::make_unique<CrossEntropy>();
  std::unique_ptr<LossScaling> loss_scaling = std::make_unique<LossScaling>();
  std::unique_ptr<Timing> timing = std::make_unique<Timing>();
  std::unique_ptr<GradientSync> gradient_sync = std::make_unique<GradientSync>();
  std::unique_ptr<MixedPrecision> mixed_precision = std::make_unique<MixedPrecision>();
  std::unique_ptr<Clipping> clipping = std::make_unique<Clipping>();
  std::unique_ptr<ShardOptimizer> optimizer = std::make_unique<ShardOptimizer>();
};

}  // namespace gradgate::builtin
