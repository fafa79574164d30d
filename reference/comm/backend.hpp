#pragma once

#include <ATen/core/Tensor.h>

#include <chrono>
#include <cstdint>

namespace gradgate::builtin {

using at::Tensor;
using Seconds = std::chrono::duration<double>;

enum class Reduction : std::uint8_t { sum, max };

/// Moves contiguous tensors among one group of ranks. Every call is over when it returns, gives all ranks the same
/// bits, and throws if it fails or outlasts the timeout that the back end was made with.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual void all_reduce(const Tensor& values, Reduction reduction) = 0;
  /// `all` has one more dimension than `mine`, in front, with an entry for each rank.
  virtual void all_gather(const Tensor& all, const Tensor& mine) = 0;
  virtual void reduce_scatter(const Tensor& mine, const Tensor& all) = 0;
  /// Sends and receives at once, so that two ranks can both send first. Either tensor may be undefined.
  virtual void exchange(const Tensor& outgoing, const Tensor& incoming, int peer) = 0;
};

}  // namespace gradgate::builtin
