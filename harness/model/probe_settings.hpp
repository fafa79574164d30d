#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "model/shard_rule.hpp"
#include "model/vocabulary.hpp"

namespace gradgate {

/// A change to the initial weights: see docs/reference/trace-format.md.
struct Nudge {
  double size = 0;
  int seed = 0;

  auto operator<=>(const Nudge&) const = default;
};

/// What may differ between two runs with no bug, and the probe can make the same.
enum class Pin : std::uint8_t { weights, samples, noise };
inline constexpr std::array<std::string_view, 3> pin_names{"weights", "samples", "noise"};
constexpr const auto& names_of(Pin) { return pin_names; }
using Pins = std::set<Pin>;

/// `subject.pin`.
struct PinChoice {
  bool automatic = true;  ///< The gate pins what it finds to differ.
  Pins from_start;
};

enum class LockStepChoice : std::uint8_t { automatic, on, off };
inline constexpr std::array<std::string_view, 3> lock_step_names{"auto", "on", "off"};
constexpr const auto& names_of(LockStepChoice) { return lock_step_names; }

enum class Device : std::uint8_t { automatic, cpu, cuda, as_written };
inline constexpr std::array<std::string_view, 4> device_names{"auto", "cpu", "cuda", "as-written"};
constexpr const auto& names_of(Device) { return device_names; }

/// Some of a step's rows, which a run that replays takes in place of all of them.
struct ChosenRows {
  std::vector<int> places;  ///< In the order that the reference trained on them. Empty: nothing is chosen.
  int of = 0;               ///< The rows in that step.
  std::int64_t step = 0;    ///< 0: every step.
  bool alone = false;       ///< The reference takes them once. Otherwise they are repeated to fill each batch.

  [[nodiscard]] bool in_every_step() const { return !places.empty() && step == 0; }
  auto operator<=>(const ChosenRows&) const = default;
};

/// How far a step's operators are recorded.
enum class Follow : std::uint8_t { nothing, gradients, update };
inline constexpr std::array<std::string_view, 3> follow_names{"", "gradients", "update"};
constexpr const auto& names_of(Follow) { return follow_names; }

/// A result of a followed step that the user wants to see.
struct Visit {
  int rank = 0;
  std::int64_t result = 0;
  std::int64_t stop_at = 0;  ///< For a gradient, the result of the forward pass: the user's frames are there.
  bool stops = false;
  bool dumps = false;

  auto operator<=>(const Visit&) const = default;
};

/// What the gate changes in one run, beyond what its scenario says.
struct Steering {
  Nudge nudge;
  double shake = 0;  ///< A change to the gradient of the model's outputs: see docs/reference/trace-format.md.
  bool lock_step = false;
  bool full_precision = false;
  double loss_scale = 0;                    ///< The most that a loss scaler starts from, unless it is 0.
  std::vector<std::int64_t> skipped_steps;  ///< By the loss scaler, in the phases before this one.
  Pins pins;
  std::string record;       ///< The folder that this run keeps what is pinned in.
  std::string replay;       ///< The folder of the run whose recording this one takes.
  std::vector<int> groups;  ///< By rank. The ranks of a group train on the same rows.
  ChosenRows chosen;
  std::int64_t last_step = 0;       ///< The run ends after this step, unless it is 0.
  bool study = false;               ///< The probe records the modules and micro-batches of `last_step`.
  Follow follow = Follow::nothing;  ///< Its operators.
  std::optional<Visit> visit;
  bool without_census = false;       ///< No epoch is counted, and none is ended early.
  bool is_reference = false;         ///< It has the reference's own weights, which need no converting.
  bool without_leaks = false;        ///< No position is asked what it sees.
  bool reseed = false;               ///< What the script draws before it trains comes out otherwise.
  std::set<std::string> live_norms;  ///< The batch norms that pinned noise leaves in training mode.

  /// Whether the candidate takes something from the reference's run.
  [[nodiscard]] bool needs_recording() const {
    return lock_step || pins.contains(Pin::weights) || pins.contains(Pin::samples);
  }
  auto operator<=>(const Steering&) const = default;
};

/// All that the probe is told about one run.
struct ProbeSettings {
  bool enabled = true;
  std::optional<std::int64_t> steps;
  bool neutralize = false;  ///< Turn dropout off, and freeze batch norm's statistics.
  Device device = Device::automatic;
  std::string batches;               ///< `MODULE:FUNCTION` that returns a batch.
  std::string convert;               ///< `MODULE:FUNCTION` from the reference's state dict to this run's.
  std::vector<std::string> changed;  ///< The Python files that this run sees at another revision.
  bool stops_only_if_saved = false;
  bool fixed_batch = false;                ///< Each rank's batch has one size in every layout.
  std::int64_t micro_batch = 0;            ///< The rows that a pass should have; 0 if unknown.
  std::int64_t miniature = 0;              ///< The ranks that a miniature must divide among; 0: the full size.
  std::optional<std::int64_t> byte_limit;  ///< Of one recording.
  Steering steering;
  std::vector<ShardRule> shards;
  std::vector<std::pair<std::string, std::string>> rename;  ///< Patterns, each with its new name.
  std::string out;                                          ///< The run's `{out}`.
  std::string cwd;                                          ///< Where the command starts.
  std::string saved;                    ///< A path or glob under it, which must hold the trained weights.
  std::int64_t first_step = 1;          ///< Above 1 after a resume.
  std::int64_t stop_at_checkpoint = 0;  ///< The step after which the training is to be interrupted.
  std::optional<int> debugged_rank;     ///< It stops in pdb before its first forward pass.
};

/// The environment variables that tell a probe these settings, and where to write its trace.
std::map<std::string, std::string> probe_variables(const ProbeSettings& settings, const std::string& trace);

/// Every name that `probe_variables` may give.
inline constexpr std::array probe_variable_names{
    "GRADGATE_TRACE",    "GRADGATE_STEPS",        "GRADGATE_NUDGE",        "GRADGATE_NUDGE_SEED", "GRADGATE_NEUTRALIZE",
    "GRADGATE_SETTINGS", "GRADGATE_KEEP_WEIGHTS", "GRADGATE_TAKE_WEIGHTS", "GRADGATE_BYTE_LIMIT"};

}  // namespace gradgate
