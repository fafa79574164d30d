#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/source.hpp"
#include "model/vocabulary.hpp"

namespace gradgate {

/// What a trace's writer can do when a look asks.
enum class Capability : std::uint8_t { pins, study, lock_step, full_precision, resume, loss_scale, follow };
inline constexpr auto capability_names =
    std::to_array<std::string_view>({"pins", "study", "lock_step", "full_precision", "resume", "loss_scale", "follow"});
constexpr const auto& names_of(Capability) { return capability_names; }

/// A patch of the probe that did not fit the user's libraries, so that its feature is off.
struct UnfitPatch {
  std::string feature;
  std::string target;
  std::string why;
  bool operator==(const UnfitPatch&) const = default;
};

struct PinTrouble {
  std::string what;
  std::string place;  ///< In the source.
  bool operator==(const PinTrouble&) const = default;
};

struct OptimizerState {
  std::string name;
  std::int64_t count = 0;
  std::set<std::string> moments;
  bool operator==(const OptimizerState&) const = default;
};

struct Moments {
  double mean = 0;
  double spread = 0;
  double kurtosis = 0;
  std::string head;  ///< A digest of the first elements; empty if they hardly differ from each other.
  bool operator==(const Moments&) const = default;
};

/// A rank's piece of a weight or a buffer as the script made it, against the same elements of the reference's.
struct StartPiece {
  std::string name;
  std::string place;
  std::int64_t elements = 0;
  Precision dtype = Precision::fp64;  ///< The coarser of the two.
  std::int64_t changed = 0;           ///< With none, only the heads below are told.
  double distance = 0;
  double norm = 0;  ///< Of the reference's.
  Moments own;
  Moments due;
  bool operator==(const StartPiece&) const = default;
};

struct OptimizerGroup {
  std::string optimizer;
  std::string kind;  ///< The same for all implementations of one rule; empty if it is not known.
  std::map<std::string, double> options;
  std::vector<std::string> tensors;
  std::string schedule;  ///< What the keys of `rates` count, or why there are none.
  std::map<std::int64_t, double> rates;
  std::map<std::int64_t, double> taken;  ///< The rates of the gated steps, however they were set.
  std::optional<Site> source;            ///< Where the optimizer was made.
  std::vector<Site> callers;             ///< The user's own calls around that, innermost first.
  bool operator==(const OptimizerGroup&) const = default;
};

/// One rank's share of an epoch, as its own loader would give it.
struct Census {
  std::int64_t batch = 0;
  bool drops_last = false;
  std::int64_t drawn = 0;
  bool is_finished = false;  ///< Else `drawn` is only what was read of a stream.
  std::int64_t order = 0;    ///< A digest, equal on ranks that read the same.
  std::string dataset;       ///< Equal where an index means the same sample. Empty for a stream.
  std::int64_t size = 0;
  std::int64_t stride = 1;  ///< `indices` has one in so many, and the same ones in every run.
  std::vector<std::int64_t> indices;
  std::vector<std::int64_t> keys;  ///< Digests of the samples that were read, and of their labels.
  std::vector<std::int64_t> labels;
  std::string seed;
  std::int64_t workers = 0;
  std::vector<std::int64_t> worker_draws;  ///< Of each worker, a digest of what it makes of one and the same sample.
};

/// A model that the probe made small.
struct Miniature {
  std::string model;
  std::vector<std::string> changes;
  bool is_cut = false;  ///< From a checkpoint.
  bool operator==(const Miniature&) const = default;
};

/// What a trained position sees, and must not.
struct Leak {
  std::int64_t step = 0;
  std::string what;  ///< `label`, `own_token`, `padding` or `document`.
  std::int64_t position = 0;
  std::int64_t seen = 0;
};

/// What one rank says of its run. Each member is read from the fact of its name. Those that any writer may give are
/// in docs/reference/trace-format.md, and the others are the Python probe's own.
struct Facts {
  using Names = std::set<std::string>;

  struct Shuffle {
    std::int64_t rows = 0;
    std::int64_t seed = 0;
  };
  struct EpochCut {
    std::int64_t read = 0;
    std::int64_t batches = 0;
  };
  struct Optimizers {
    std::int64_t step = 0;
    std::vector<OptimizerState> states;
  };
  struct Miscount {
    std::string optimizer;
    std::int64_t count = 0;
    std::int64_t updates = 0;
  };
  struct WrongRecomputation {
    std::int64_t step = 0;
    std::string what;
    std::string place;
  };
  struct NextEpoch {
    bool repeats = false;  ///< It opens with the batch that the first one did.
    std::optional<bool> in_training_mode;
    std::optional<double> learning_rate;
  };
  struct Lookups {
    std::string place;
    std::vector<std::int64_t> indices;
    std::vector<std::int64_t> values;
  };
  struct RepeatedDraws {
    std::int64_t step = 0;
    std::int64_t earlier = 0;
  };

  Names capabilities;
  std::vector<UnfitPatch> unfit_patches;
  std::map<std::string, std::string> versions;
  std::string interpreter;
  std::string installed_copy;  ///< Of a file that this run should see at another revision.

  std::optional<Precision> precision;
  std::string optimizer;
  std::string device;
  std::optional<int> group_size;
  std::map<std::string, std::int64_t> bytes;
  bool hand_update = false;  ///< The script writes its updates itself.
  bool no_sync = false;
  std::map<std::string, Site> slips;        ///< By the name of their `Source::Seen`.
  std::vector<Site> compiled;               ///< The functions that torch.compile took.
  Names guessed_places;                     ///< Tensors that were placed or paired by convention.
  Names guessed_constants;                  ///< Those whose first values are the same however they are paired.
  std::map<std::string, std::string> ties;  ///< For each further name of a weight, its first.

  std::vector<std::string> dropout;
  std::vector<std::string> batch_norm;
  std::vector<std::string> random;  ///< The places of draws other than dropout.
  std::string random_state;         ///< A digest of the generator before the first draw of a pass.

  std::optional<Shuffle> shuffle;     ///< Of the first `DistributedSampler`; its seed has the epoch added.
  std::optional<EpochCut> epoch_cut;  ///< A loader that was started again before its end.
  std::optional<bool> epoch_ended;
  Names eval_rows;  ///< Up to 256 fingerprints: those with the smallest checksums.
  std::optional<Census> census;
  std::optional<Census> evaluation_census;
  std::optional<Census> table;           ///< Of a loop with no loader, which indexes its tensors itself.
  std::optional<Lookups> lookups;        ///< What the loop took from a tensor by position.
  std::optional<double> plateau_metric;  ///< The first value that a plateau scheduler was given.
  std::optional<PinTrouble> other_collation;
  std::optional<NextEpoch> next_epoch;
  std::string overtime_trouble;  ///< Why the epoch that the gate cut short did not end.
  bool evaluation_cut = false;

  std::optional<double> nudged;
  std::optional<double> shaken;
  std::optional<std::int64_t> lock_step;
  bool master_weights = false;

  Names pinned;
  std::string rows_source;   ///< Where the rows were replaced.
  bool rows_in_use = false;  ///< So was all that the loop had made of them, in the call of the model and in the loss.
  std::string rollouts_source;
  std::optional<PinTrouble> pin_trouble;  ///< The first thing that could not be made the same.
  std::vector<PinTrouble> unpinnable;     ///< Layers and draws that depend on the layout.

  bool miniature = false;
  std::vector<Miniature> miniatures;

  std::optional<Leak> leak;
  std::int64_t leak_positions = 0;
  std::string leaks_hidden_by;  ///< A name in the code, `labels` if those were not found, or `rows` if they mix.
  Names without_gradient;
  Names without_optimizer;

  std::optional<bool> checkpoint_written;
  std::optional<Optimizers> optimizers;
  std::vector<OptimizerState> restored_optimizers;
  std::optional<Miscount> miscount;              ///< An optimizer whose own count is not its number of updates.
  std::vector<std::vector<double>> loss_scales;  ///< Each is a step and a scale.
  std::optional<double> stopped_random;          ///< A digest of torch's generators at the stop, and at the next start.
  std::optional<double> restored_random;

  std::map<std::string, std::optional<std::string>> averages;  ///< For each copy, the tensor that it follows.
  Names batch_norm_buffers;
  Names broadcast_buffers;
  Names per_pass_buffers;
  Names resized_buffers;

  std::vector<StartPiece> start;
  Names moved_before_start;  ///< By a forward pass before the training.
  bool reseeded = false;
  Names own_seeds;  ///< Of the script's own generators, which a reseeding leaves alone.
  std::vector<OptimizerGroup> options;

  bool autocast = false;
  Names own_norms;     ///< Batch norms that are the script's own, or synchronised.
  Names synced_norms;  ///< Those that entered a collective of all ranks.
  bool recomputes = false;
  bool recomputation_checked = false;  ///< Every module was watched for a step.
  std::optional<WrongRecomputation> wrong_recomputation;
  std::optional<RepeatedDraws> repeated_draws;
};

/// Whether a member of `Facts` holds anything.
template <typename Value>
bool is_told(const Value& value) {
  if constexpr (std::ranges::range<Value>) {
    return !value.empty();
  } else {
    return static_cast<bool>(value);
  }
}

}  // namespace gradgate
