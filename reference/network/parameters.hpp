#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/batch.hpp"

namespace gradgate::builtin {

/// Tensors by parameter name.
using Weights = std::map<std::string, Tensor>;

inline constexpr const char* token_embedding = "tokens.weight";

struct ParameterSpec {
  std::string name;
  std::string module;  ///< `tokens`, `positions`, `blocks.N` or `final_norm`.
  std::vector<int64_t> shape;
  double mean = 0;
  double spread = 0;  ///< Initial values are uniform within this distance of the mean.
  bool trainable = true;
  std::optional<int64_t> split_dim;  ///< Where tensor parallelism cuts it; else each tensor rank holds it whole.
  bool feeds_split = false;          ///< Held whole, but each tensor rank uses it for its own columns alone.
};

std::string block_name(int64_t index);

/// Every parameter of the model, in the order of its use.
std::vector<ParameterSpec> parameter_specs(const Options& options, int64_t vocabulary);

/// Whole tensors on the CPU, of the `master_type`.
Weights initial_weights(const std::vector<ParameterSpec>& specs, const Options& options);

/// The type of activations and of the weights that they meet.
at::ScalarType compute_type(const Options& options);
/// The type in which weights are updated: never below fp32.
at::ScalarType master_type(const Options& options);

}  // namespace gradgate::builtin
