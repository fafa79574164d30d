#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace gradgate {

/// Which part of a tensor a rank holds. The default is all of it.
struct Shard {
  std::vector<std::int64_t> shape;   ///< Of the whole tensor. Empty: that of the values.
  std::vector<std::int64_t> offset;  ///< With `size`, a box in the tensor. Empty: the whole tensor.
  std::vector<std::int64_t> size;
  std::optional<std::pair<std::int64_t, std::int64_t>> range;  ///< Elements [begin, end) of the box, row-major.
  std::optional<int> partial;  ///< The values are this addend of a sum over ranks that is yet to be taken.
};

/// What a trace keeps of a tensor's values.
struct TensorSummary {
  std::array<double, 128> sketch{};
  double norm = 0;
  std::uint64_t digest = 0;
};

/// Both throw std::invalid_argument if `values` do not fit `shard`.
TensorSummary summarize(const at::Tensor& values, const Shard& shard = {});
void nudge_values(const at::Tensor& values, const Shard& shard, double size, std::uint64_t seed);

/// SplitMix64: the source of the sketch's signs, and a good hash.
constexpr std::uint64_t mix64(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// Folds one value into a hash, so that any bit of it changes the result.
std::uint64_t hash_value(std::uint64_t hash, double value);

}  // namespace gradgate
