#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "logs/line_place.hpp"
#include "logs/step_lines.hpp"

namespace gradgate::logs {

/// Training lines with no word for their step. Each is taken in every way that might place it: by a counter on the
/// line or on a heading above it, by its epoch, and by its order. Only the whole log shows which way fits.
class UnlabelledLines {
 public:
  UnlabelledLines(const LogOptions& options, TextSource& source);

  /// A line that has only a counter places the lines right below it.
  void open_heading(const Place& place) { heading_ = place; }
  void close_heading() { heading_.reset(); }

  void add(std::string_view line, std::span<const Labelled> values, std::optional<Place> place,
           std::optional<std::int64_t> epoch);

  /// Whether a finished Keras bar is that of `evaluate`: it comes after the one of the epoch.
  [[nodiscard]] bool follows_epochs_bar(const Place& place, std::optional<std::int64_t> epoch) const;

  /// The way that fits, if any does.
  StepLines* best();

  /// Lists in `log` the lines that are not in `chosen`.
  void report(const StepLines* chosen, Log& log) const;

  StepLines placed;
  StepLines by_epoch;
  StepLines counted;

 private:
  bool parse_training(StepLines& lines, std::string_view line, std::span<const Labelled> values);
  bool add_placed(std::string_view line, std::span<const Labelled> values, const Place& place, bool by_heading);
  void add_bar(std::string_view line, std::span<const Labelled> values, const Place& place, std::int64_t epoch);

  TextSource& source_;
  PlaceCounter counter_;
  std::optional<Place> heading_;
  Sightings within_epochs_;
  struct Bar {
    std::int64_t epoch = 0;
    std::int64_t of = 0;
    std::size_t line = 0;
  };
  std::optional<Bar> last_bar_;
};

}  // namespace gradgate::logs
