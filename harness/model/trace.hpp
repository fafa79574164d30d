#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/json.hpp"
#include "model/facts.hpp"
#include "model/log.hpp"
#include "model/saved.hpp"
#include "model/sketch.hpp"
#include "model/study.hpp"
#include "model/vocabulary.hpp"

namespace gradgate {

/// A tensor, put together from the pieces of all ranks.
struct Tensor {
  Sketch sketch;  ///< The mean, where replicas differ.
  double norm = 0;
  std::int64_t elements = 0;
  Precision dtype = Precision::fp32;
  bool whole = true;  ///< False if the pieces do not cover it.
  bool replicated = false;
  std::optional<std::pair<int, int>> differing_ranks;
  std::optional<int> nonfinite_rank;
};

using Tensors = std::map<std::string, Tensor>;

enum class TensorKind : std::uint8_t { gradient, parameter, own_parameter, final_parameter, buffer };
inline constexpr std::array<std::string_view, 5> tensor_kind_names{"gradient", "parameter", "own_parameter",
                                                                   "final_parameter", "buffer"};
constexpr const auto& names_of(TensorKind) { return tensor_kind_names; }

struct Step {
  Tensors gradients;
  Tensors parameters;
  Tensors own_parameters;              ///< What the script held before a pin replaced it.
  Tensors final_parameters;            ///< As the script left them after its last step.
  Tensors buffers;                     ///< And averaged weights. After step 0, only those that have moved.
  std::map<std::string, int> samples;  ///< How often each row was trained on.
  int finished_ranks = 0;
  int skipping_ranks = 0;

  Tensors& tensors(TensorKind kind);
};

/// What one rank trained on in one step.
struct RankStep {
  std::vector<std::string> rows;
  std::vector<std::string> own_rows;     ///< What the script drew before a pin replaced it.
  std::vector<std::string> own_indices;  ///< The places of those rows in their dataset, if known.
  std::vector<std::int64_t> passes;      ///< The rows in each micro-batch; 0 where unknown.
  std::optional<std::uint64_t> content;  ///< Its low 32 bits are a sum over the tokens of `rows`.
  bool eval_mode = false;
  std::optional<std::int64_t> outputs;  ///< A checksum of the model's outputs, which adds up over ranks.
};

struct Collective {
  std::int64_t number = 0;  ///< In its group, from 1. Sends and receives are counted apart.
  std::string kind;
  std::vector<int> group;
  std::vector<std::int64_t> shape;
  std::string dtype;
  std::string device;
  std::string source;
  std::optional<int> peer;
};

struct RankError {
  std::string message;
  double time = 0;
};

struct RankTrace {
  int rank = 0;
  int world_size = 1;
  int pid = 0;
  int stack_signal = 0;
  Facts facts;
  std::map<std::string, std::map<std::int64_t, double>> scalars;
  std::vector<Collective> collectives;
  std::map<std::int64_t, RankStep> steps;
  Study study;
  std::int64_t last_step = 0;
  std::optional<RankError> error;
  std::optional<std::string> probe_error;
  std::optional<std::string> skip;
  bool ended = false;
};

/// One start of a training that resumed.
struct Start {
  std::int64_t first_step = 1;
  int world_size = 1;
  std::vector<Facts> facts;  ///< Of each rank that recorded.
  Step restored;             ///< The weights and buffers that it went on from.
};

/// What the ranks of one run recorded: see docs/reference/trace-format.md.
struct Trace {
  std::vector<RankTrace> ranks;  ///< By rank. Empty if nothing recorded.
  std::map<std::int64_t, Step> steps;
  std::vector<Start> starts;  ///< Empty if there was only one.
  Saved saved;

  /// From the lowest rank that tells it.
  template <typename Value>
  [[nodiscard]] const Value& fact(Value Facts::* member) const {
    static const Value untold{};
    for (const RankTrace& each : ranks) {
      if (is_told(each.facts.*member)) return each.facts.*member;
    }
    return untold;
  }
  /// What any rank lists under it.
  [[nodiscard]] Facts::Names listed(Facts::Names Facts::* member) const;
  [[nodiscard]] std::optional<Precision> precision() const { return fact(&Facts::precision); }
  [[nodiscard]] bool can(Capability capability) const;
  [[nodiscard]] bool has_probe_error() const;
  [[nodiscard]] const RankTrace* rank(int number) const;
  [[nodiscard]] bool has_gradients() const;

  /// The most micro-batches that any rank had in a step; 0 if the trace does not say.
  [[nodiscard]] std::size_t most_passes() const;

  /// The last step that every rank finished.
  [[nodiscard]] std::int64_t last_step() const;
};

/// Each scalar from the lowest rank that has it, and `backward_loss` as the mean over the ranks.
Log scalars_of(const Trace& trace);

inline constexpr const char* backward_loss = "backward_loss";

}  // namespace gradgate
