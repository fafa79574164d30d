#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "logs/collector.hpp"
#include "logs/console_line.hpp"

/// What the labelled values of a console line stand for.
namespace gradgate::logs {

/// `val loss` is one name, but in `INFO loss` the first word is none of it.
Column& column_of(const Labelled& each, Collector& collector);

std::optional<Number> number_of(const Labelled& each, const Column& column);

/// False where a word before it makes the label a setting, as in `max steps 100`.
bool may_count(const Labelled& each);

/// Whether it is one of the gate's own metrics, or has the name of a result.
bool is_measured(const Column& column);
bool is_loss_or_norm(const Column& column);

enum class Phase : std::uint8_t { training, validation, test };

/// What the words before the line's first metric say, as in `validation loss at iteration 20` and `Test: [5/10]`.
Phase phase_of(std::string_view line, std::span<const Labelled> values, Collector& collector);

/// Names the values of one line that is not of training.
class ResultNames {
 public:
  explicit ResultNames(Phase phase) : phase_(phase) {}

  /// Empty for what is no result.
  std::string operator()(const Column& column);

 private:
  Phase phase_;
  bool has_loss_ = false;
};

/// The number in a launcher's prefix, such as `[rank1]:` or `[default1]:`, or after the word `rank`.
std::optional<double> printing_rank(std::string_view line, std::span<const Labelled> values);

}  // namespace gradgate::logs
