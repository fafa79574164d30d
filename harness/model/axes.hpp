#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

/// The parameters that say how a training is split.
namespace gradgate::axis {

enum class Splits : std::uint8_t {
  processes,
  batch,  ///< Into micro-batches, one after the other.
  model,  ///< Over ranks that read the same rows.
  state,  ///< A stage of sharding, and not a number of parts.
};

struct Definition {
  const char* name;
  Splits splits;
  std::int64_t on_one_device = 1;
};

inline constexpr std::array table{
    Definition{"world_size", Splits::processes},   Definition{"accumulation", Splits::batch},
    Definition{"tensor_parallel", Splits::model},  Definition{"pipeline_parallel", Splits::model},
    Definition{"context_parallel", Splits::model}, Definition{"zero", Splits::state, 0},
};

/// Null for any other parameter.
constexpr const Definition* find(std::string_view name) {
  const auto* const found = std::ranges::find(table, name, &Definition::name);
  return found == table.end() ? nullptr : found;
}

}  // namespace gradgate::axis
