#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "logs/collector.hpp"

namespace gradgate::logs {

/// The dictionaries that the Transformers Trainer prints. They have no step, so it is worked out from their order,
/// their epochs and the closing summary.
class TrainerLines {
 public:
  explicit TrainerLines(Collector& collector) : collector_(collector) {}

  /// The fields of one dictionary. False if they belong to no step that can be told.
  bool add(std::span<const Field> fields);
  [[nodiscard]] bool empty() const { return lines_ == 0; }

  /// Makes the log, with steps in place of line counts where they can be told. `bar_totals` are those of progress bars.
  Log finish(const std::vector<double>& bar_totals);

 private:
  [[nodiscard]] std::optional<double> total_steps(const std::vector<double>& bar_totals) const;

  Collector& collector_;
  std::int64_t lines_ = 0;
  std::vector<double> epochs_;  ///< Of each training line that no resume has abandoned.
  Digits epoch_digits_;
  std::vector<double> last_values_;
  std::optional<Number> runtime_;
  std::optional<Number> steps_per_second_;
  double final_epoch_ = 0;
};

}  // namespace gradgate::logs
