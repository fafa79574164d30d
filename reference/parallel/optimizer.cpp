#include "optimizer.hpp"

#include <ATen/ATen.h>

#include <numbers>

namespace gradgate::builtin {

double scheduled_rate(const Options& options, int64_t ticks) {
  const auto fraction = [](int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  if (ticks < options.warmup_steps) return options.learning_rate * fraction(ticks + 1, options.warmup_steps);
  if (options.schedule == "constant") return options.learning_rate;
  if (ticks >= options.steps) return 0;
  const double done = fraction(ticks - options.warmup_steps, options.steps - options.warmup_steps);
  return options.learning_rate *
         (options.schedule == "linear" ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2);
}

void ShardOptimizer::update(Bucket& bucket, const Options& options, double rate, int64_t count) const {
  constexpr double beta1 = 0.9;
  constexpr double beta2 = 0.999;
  constexpr double epsilon = 1e-8;
  const int64_t length = std::max<int64_t>(0, covered(bucket) - bucket.shard().begin);
  const auto mine = [&](const Tensor& shard) { return shard.slice(0, 0, length); };
  const Tensor gradient = mine(bucket.gradient);
  const Tensor weights = mine(bucket.master);
  const Tensor first = mine(bucket.moments.front());

  if (options.optimizer == "sgd") {
    first.mul_(beta1).add_(gradient.add(weights, options.weight_decay));
    weights.sub_(first, rate);
  } else {
    const Tensor second = mine(bucket.moments.back());
    first.mul_(beta1).add_(gradient, 1 - beta1);
    second.mul_(beta2).addcmul_(gradient, gradient, 1 - beta2);
    const Tensor size = second.sqrt().div_(std::sqrt(1 - std::pow(beta2, count))).add_(epsilon);
    weights.mul_(1 - rate * options.weight_decay).sub_(first / size, rate / (1 - std::pow(beta1, count)));
  }
  bucket.publish();
}

bool MixedPrecision::overflowed(const Buckets& buckets, const Mesh& mesh) const {
  // The sum over micro-batches must fit fp16 too, as it must on one device. Else the layout would decide when to skip.
  const auto fits = [](const Bucket* bucket) { return bucket->gradient.to(at::kHalf).isfinite().all().item<bool>(); };
  return on_any_rank(!std::ranges::all_of(buckets, fits), mesh);
}

void LossScale::adapt(bool overflowed, int64_t interval) {
  if (overflowed) {
    *this = {.value = value / 2};
  } else if (++good_steps == interval) {
    *this = {.value = value * 2};
  }
}

}  // namespace gradgate::builtin
