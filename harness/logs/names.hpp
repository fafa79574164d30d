#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "logs/read_log.hpp"
#include "model/quantity.hpp"

namespace gradgate::logs {

enum class Role : std::uint8_t { other, step, epoch, metric };

/// What a name in a log stands for. Of several names for one thing, the one with the lowest rank is used.
struct Meaning {
  static constexpr int usual = 0;     ///< Below it: named by the user.
  static constexpr int guessed = 10;  ///< From here on, the name only suggests the metric.

  Role role = Role::other;
  std::string metric;
  int rank = usual;
};

/// In lower case, with one underscore for each run of other signs: `Train/Grad-Norm` is `train_grad_norm`.
std::string plain_name(std::string_view name);

/// Whether `name` in a log is the one that a user asked for, whatever its case and signs.
bool same_name(std::string_view name, std::string_view asked);

Meaning meaning_of(std::string_view name, const LogOptions& options);

/// What a name is compared as where it is not taken for one of the gate's own metrics.
struct OwnMetric {
  std::string name;  ///< The same in every format: `Train/Accuracy` is `accuracy`.
  Quantity quantity = Quantity::incidental;
  Stage stage = Stage::training;
};

OwnMetric own_metric(std::string_view name);

}  // namespace gradgate::logs
