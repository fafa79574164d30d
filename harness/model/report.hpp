#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/json.hpp"
#include "model/cause.hpp"
#include "model/device_use.hpp"
#include "model/diagnosis.hpp"
#include "model/look.hpp"
#include "model/pattern.hpp"
#include "model/vocabulary.hpp"

/// `report.json`, field by field. Every other output is drawn from it alone.
namespace gradgate {

inline constexpr int report_schema_version = 1;

/// `warning` is beyond its threshold, but excused.
enum class Status : std::uint8_t { unjudged, pass, mismatch, nonfinite, warning };
inline constexpr std::array<std::string_view, 5> status_names{"unjudged", "pass", "mismatch", "nonfinite", "warning"};
constexpr const auto& names_of(Status) { return status_names; }

enum class ThresholdSource : std::uint8_t { defaults, calibrated, user, exact, band };
inline constexpr std::array<std::string_view, 5> source_names{"default", "calibrated", "user", "exact", "band"};
constexpr const auto& names_of(ThresholdSource) { return source_names; }

/// The term of a threshold's formula that gave its value: see docs/reference/thresholds.md.
enum class Term : std::uint8_t {
  exact,
  user,
  defaults,
  drift,
  drift_of_all,
  drift_of_loss,
  round_off,
  spill,
  small_tensor,
  stretch,
  turn,
  flip,
  storage,
  update_signs,
  gradients,
  weights,
  update_size,
  must_move,
  summation,
  printed_digits,
  band,
};
inline constexpr auto term_names = std::to_array<std::string_view>(
    {"exact",     "user",         "default",     "drift",     "drift_of_all", "drift_of_loss",  "round_off",
     "spill",     "small_tensor", "stretch",     "turn",      "flip",         "storage",        "update_signs",
     "gradients", "weights",      "update_size", "must_move", "summation",    "printed_digits", "band"});
constexpr const auto& names_of(Term) { return term_names; }

enum class BaselineState : std::uint8_t { none, same, changed, unlisted };
inline constexpr std::array<std::string_view, 4> baseline_state_names{"", "same", "changed", "new"};
constexpr const auto& names_of(BaselineState) { return baseline_state_names; }

enum class GateVerdict : std::uint8_t { inconclusive, pass, fail, incomplete };
inline constexpr std::array<std::string_view, 4> gate_verdict_names{"inconclusive", "pass", "fail", "incomplete"};
constexpr const auto& names_of(GateVerdict) { return gate_verdict_names; }

struct TensorReport {
  std::string name;
  double max_relative_error = 0;
  std::vector<double> threshold_used;  ///< Error / threshold at each of the metric's `steps`.
};

struct MetricReport {
  Status status = Status::unjudged;
  double max_relative_error = 0;
  double threshold = 0;  ///< Relative, at the step that used most of it.
  ThresholdSource threshold_source = ThresholdSource::defaults;
  std::optional<Term> threshold_term;  ///< What set `threshold`.
  double threshold_used = 0;           ///< The largest error / threshold; above 1 fails.
  std::int64_t steps_compared = 0;
  std::optional<std::int64_t> first_bad_step;
  std::optional<std::string> worst_tensor;
  /// Parallel lists. A long run is thinned, keeping its first bad and its worst step. For `gradients` the two values
  /// are norms over all tensors, for `parameters` the norms of their change, and the error is the worst tensor's. For
  /// `samples` they are row counts, and for `replicas` the tensors compared and those found equal.
  std::vector<std::int64_t> steps;
  std::vector<double> reference;
  std::vector<double> candidate;
  std::vector<double> errors;
  std::vector<double> thresholds;
  std::vector<Term> threshold_terms;

  std::int64_t tensors_compared = 0;
  std::vector<TensorReport> tensors;  ///< The worst ones.
};

inline bool failed(const MetricReport& metric) {
  return metric.status == Status::mismatch || metric.status == Status::nonfinite;
}

struct Divergence {
  std::int64_t step = 0;
  std::string metric;
  std::optional<std::string> tensor;
  std::optional<double> ratio;  ///< Candidate / reference.
};

struct CollectiveReport {
  std::int64_t number = 0;  ///< In its group, from 1.
  std::string kind;
  std::vector<std::int64_t> shape;
  std::string dtype;
  std::string device;
  std::string source;  ///< `file:line`, or empty.
};

struct RankReport {
  int rank = 0;
  std::string ending;  ///< "exit 1", "signal SIGKILL", "ended by the gate"; empty if unknown.
  std::int64_t last_step = 0;
  std::optional<CollectiveReport> last_collective;
  std::string stack;
  std::string log;                            ///< Path, from the report's folder.
  std::string log_tail;                       ///< Only in cells that did not pass.
  std::map<std::string, std::int64_t> bytes;  ///< What it holds: parameters, gradients, optimizer.
};

/// A second comparison, from perturbed weights, of a mismatch that fit no pattern.
struct Confirmation {
  Verdict first_verdict = Verdict::mismatch;
  std::optional<Divergence> first_divergence;
  double first_threshold_used = 0;
  Verdict second_verdict = Verdict::mismatch;
  double second_threshold_used = 0;
};

struct LookReport {
  Look::Kind kind = Look::Kind::as_written;
  std::vector<Pin> pins;
  Verdict verdict = Verdict::inconclusive;
  bool decisive = false;  ///< The cell's metrics are this look's.
};

/// What a verdict rests on, beside its metrics.
struct Coverage {
  std::optional<double> gradient_error;  ///< The smallest relative error of all gradients that no step would let pass.
  std::optional<double> scale_error;     ///< The same, where the error is one factor on all gradients.
  std::vector<std::string> left_out;     ///< A few words each.
  std::vector<std::string> followed;     ///< The axes that the reference has too, and so are not compared.
  Placement placement = Placement::as_written;
  std::vector<DeviceCall> replaced;
};

struct CellReport {
  std::string id;
  std::string scenario;
  Json params = Json::object();
  Json reference_params = Json::object();  ///< Empty for a stored reference.
  Verdict verdict = Verdict::inconclusive;
  std::vector<Verdict> expected{Verdict::pass};  ///< Written as one word, or a list of several.
  std::string expected_why;
  bool as_expected = false;  ///< The verdict, and any metric, step and ratio that `expect` names. True when skipped.
  bool split = true;         ///< False for a cell that equals its reference, and so tests only determinism.
  double seconds = 0;
  std::map<std::string, MetricReport> metrics;
  std::optional<Divergence> first_divergence;
  Pattern pattern = Pattern::none;
  std::string explanation;  ///< For a pass, what was compared; for a skip, the reason.
  std::optional<Diagnosis> diagnosis;
  std::vector<LookReport> looks;
  std::optional<CauseReport> cause;
  Coverage coverage;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  std::optional<Confirmation> confirmation;
  BaselineState baseline = BaselineState::none;
  std::vector<RankReport> ranks;
  std::string command;
  std::string reference_command;
  std::string reference_name;  ///< Where a change is gated, what it is from and to. Else both are empty.
  std::string candidate_name;
  std::string repro;
};

/// Cells with one cause.
struct Finding {
  std::string scenario;
  Verdict verdict = Verdict::mismatch;
  bool expected = false;  ///< Controls that were caught.
  Pattern pattern = Pattern::none;
  std::string explanation;
  std::string condition;  ///< "fails exactly when world_size > 1 and loss = custom"; empty if none separates.
  std::vector<std::string> cells;
  std::optional<Diagnosis> diagnosis;  ///< Its first cell's, with what the others have settled about the ratio.
};

struct ScenarioReport {
  std::string name;
  std::string path;  ///< From the root of its git checkout, else from the working directory.
  std::string text;
  std::vector<std::string> axes;
  std::vector<std::string> cells;  ///< Every cell selected, in order, those of other shards too.
};

struct GridShard {
  int index = 1;  ///< From 1.
  int count = 1;
};

struct Report {
  GateVerdict verdict = GateVerdict::inconclusive;  ///< Set by `settle`.
  /// gradgate, started (UTC, ISO 8601), commit, dirty, os, cpu, cores, gpus, and versions (an object).
  Json environment = Json::object();
  double seconds = 0;
  bool complete = true;  ///< False if it was interrupted, or ended by `--fail-fast`.
  bool strict = false;
  std::vector<std::string> set;         ///< The `--set` words.
  std::vector<std::string> thresholds;  ///< The `--threshold` words.
  std::vector<std::string> keys;        ///< What flags put in place of the scenarios' keys.
  std::string plan;                     ///< A hash of scenarios, options and commit: equal in all shards of one run.
  std::optional<GridShard> shard;
  std::vector<ScenarioReport> scenarios;
  std::vector<CellReport> cells;
  std::vector<Finding> findings;
  std::vector<std::string> warnings;
};

/// Sets the report's verdict from its cells: fail if one had an unexpected verdict other than `inconclusive`, or was
/// skipped under `strict`; else incomplete; else inconclusive if one was, or if every split layout of a scenario was
/// skipped (a shard leaves that to the merge); else pass.
void settle(Report& report);

/// 0, 1 or 3.
int exit_status(const Report& report);

/// What a cell means for the gate, from the best to the worst. A control that failed as it should is `caught`.
enum class Standing : std::uint8_t { skipped, passed, caught, unjudged, failed };
inline constexpr std::array<std::string_view, 5> standing_names{"skipped", "passed", "caught", "unjudged", "failed"};
Standing standing_of(const CellReport& cell, bool strict);

/// The scenarios in which every split layout was skipped, so that nothing was gated.
std::vector<std::string> ungated_scenarios(const Report& report);

}  // namespace gradgate
