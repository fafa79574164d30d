#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "logs/collector.hpp"
#include "logs/line_fields.hpp"
#include "logs/sightings.hpp"

namespace gradgate::logs {

/// The console lines that count a training's progress in one way. A log may have several such ways, and one is read.
class StepLines {
 public:
  /// With `strict`, a loss or a norm that is no number is damage, and not just another line.
  StepLines(const LogOptions& options, TextSource& source, bool strict);

  /// Parses a line's values into `fields`. False if the line is damaged or cut off, and is to be passed over.
  bool parse(std::string_view line, std::span<const Labelled> values, Phase phase = Phase::training);

  /// Adds the parsed fields, as a row with its own step or at this one.
  void add_row(std::optional<double> epoch);
  void add_at(std::int64_t step);

  /// Notes the parsed losses and norms in `sightings`.
  void sight();

  [[nodiscard]] bool parsed(std::string_view metric) const;
  void reject(const std::string& problem);
  Log finish();

  Collector collector;
  std::vector<Field> fields;
  Sightings sightings;
  std::size_t loss_lines = 0;
  std::size_t rises = 0;  ///< How often the step of a loss was above the one before, the same, or below it.
  std::size_t repeats = 0;
  std::size_t falls = 0;
  bool cut_off = false;

 private:
  bool add_field(const Labelled& each, Column& column);
  bool is_cut_off(std::string_view line, std::span<const Labelled> values);
  void note_writer(std::string_view line, std::span<const Labelled> values);

  TextSource& source_;
  bool strict_;
  std::optional<double> first_rank_;
  std::size_t fewest_values_ = SIZE_MAX;
  std::int64_t last_step_ = 0;
};

}  // namespace gradgate::logs
