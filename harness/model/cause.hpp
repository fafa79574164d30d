#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/source.hpp"

/// What the looks for a cause have found: see docs/reference/causes.md.
namespace gradgate {

/// `coupled`: the verdict of a cell that differs only because its loss depends on the whole micro-batch.
enum class Coupled : std::uint8_t { report, accept };
inline constexpr std::array<std::string_view, 2> coupled_names{"report", "accept"};
constexpr const auto& names_of(Coupled) { return coupled_names; }

struct MicroBatchWeight {
  int rank = 0;
  std::int64_t pass = 0;  ///< On its rank, from 1.
  double weight = 0;      ///< In the step's gradient.
  double share = 0;       ///< Of the step's labels, tokens or rows: the weight that it should have.
};

struct Weighing {
  /// What counts alike whatever it holds. `dropped` has micro-batches that do not count at all.
  enum class Form : std::uint8_t { uneven, micro_batches, ranks, passes, dropped };
  /// `items` are whatever else the loss averages over. With `none` each share is 1: its weight in the reference.
  enum class Unit : std::uint8_t { none, rows, labels, tokens, items };

  Form form = Form::uneven;
  Unit unit = Unit::none;
  bool one_term = false;  ///< These are the weights in one term of the loss, and do not give the whole gradient.
  std::vector<MicroBatchWeight> micro_batches;
};

inline constexpr auto weighing_form_names =
    std::to_array<std::string_view>({"uneven", "micro_batches", "ranks", "passes", "dropped"});
constexpr const auto& names_of(Weighing::Form) { return weighing_form_names; }
inline constexpr auto weighing_unit_names =
    std::to_array<std::string_view>({"none", "rows", "labels", "tokens", "items"});
constexpr const auto& names_of(Weighing::Unit) { return weighing_unit_names; }

struct ModuleReport {
  std::string name;
  std::string class_name;
  std::string source;
  int depth = 0;                   ///< How many modules' calls it is inside.
  std::optional<double> forward;   ///< The relative error of its outputs, where they could be compared.
  std::optional<double> backward;  ///< That of the gradients of its inputs, or else of its outputs.
};

/// The module whose own code makes the first difference.
struct Location {
  /// Where that was seen. A part is a module that it calls.
  enum class Seen : std::uint8_t { output, part_input, input_gradient, part_gradient, weight_gradient };

  Seen seen = Seen::output;
  std::string module;  ///< Empty for the script, outside any module.
  std::string part;
  std::string argument;  ///< Of the part, if it has a name.
  std::string line;      ///< Of the call of the part, or else of the module.
  double error = 0;
  double allowed = 0;
  std::vector<ModuleReport> modules;  ///< In the order they are called.

  [[nodiscard]] bool is_forward() const { return seen == Seen::output || seen == Seen::part_input; }
};

inline constexpr auto location_names =
    std::to_array<std::string_view>({"output", "part_input", "input_gradient", "part_gradient", "weight_gradient"});
constexpr const auto& names_of(Location::Seen) { return location_names; }

/// Whether the runs differ because the loss depends on the whole micro-batch.
enum class Coupling : std::uint8_t {
  untested,
  refuted,    ///< On the rows of one micro-batch, the reference has another gradient than the cell.
  unproven,   ///< It has the same, but the runs could not be compared with those rows in every micro-batch.
  not_alone,  ///< It has the same, but the runs differ even then.
  shown,      ///< It has the same, and the runs then agree.
  absent,     ///< The micro-batches' own gradients add up to the reference's.
};
inline constexpr auto coupling_names =
    std::to_array<std::string_view>({"untested", "refuted", "unproven", "not_alone", "shown", "absent"});
constexpr const auto& names_of(Coupling) { return coupling_names; }

struct CauseReport {
  std::int64_t step = 0;  ///< The one that was studied.
  double error = 0;       ///< Relative, of the gradients that were wrong there.
  std::optional<Weighing> weighing;
  std::optional<Location> location;
  Coupling coupling = Coupling::untested;
  std::string gather;  ///< An all-gather of rows for which no collective carries a gradient back.
  std::optional<Source> source;
};

}  // namespace gradgate
