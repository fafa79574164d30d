#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gradgate/sketch.hpp"

namespace gradgate {

/// Writes one rank's trace of a LibTorch training, for `gradgate` to judge. Outside the gate every call does nothing.
/// It never throws: a failure of its own goes into the trace, and makes the run inconclusive.
///
///     gradgate::Recorder recorder;
///     recorder.watch(model->named_parameters());
///     for (auto& batch : batches) {
///       // Forward, backward, and the reduction over ranks.
///       recorder.scalar("loss", loss.item<double>());
///       recorder.gradients();
///       // Clipping, and the optimizer's step.
///       if (!recorder.step()) break;
///     }
class Recorder {
 public:
  struct Settings {
    std::string folder;  ///< Empty: record nothing.
    int rank = 0;
    int world_size = 1;
    std::int64_t steps = 0;  ///< 0: no limit.
    double nudge = 0;
    std::uint64_t nudge_seed = 0;
    bool neutralize = false;
    std::string keep_weights;  ///< In lock-step: the folder that this run keeps each step's weights in,
    std::string take_weights;  ///< or the one that it takes them from.
    std::int64_t byte_limit = std::int64_t{1} << 32;

    /// From the gate's variables, and the rank variables of torchrun, Open MPI, MPICH or Slurm.
    static Settings from_environment();
  };

  explicit Recorder(Settings settings = Settings::from_environment());
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// Calls `end`, unless an exception is on its way.
  ~Recorder();

  [[nodiscard]] bool active() const { return file_.is_open(); }
  /// Whether the gate asks for dropout to be off and batch norm's statistics to be frozen.
  [[nodiscard]] bool neutralized() const { return active() && settings_.neutralize; }

  /// Nudges a parameter if the gate asks, records it as step 0, and keeps it for `gradients` and `step`.
  /// Call it before the first forward pass.
  void watch(const std::string& name, const at::Tensor& parameter, const Shard& shard = {});
  /// The same for each of `module.named_parameters()`.
  template <typename NamedParameters>
  void watch(const NamedParameters& parameters) {
    for (const auto& item : parameters) watch(item.key(), item.value());
  }

  /// Records the watched parameters' gradients. Call it after they are reduced over ranks, and before clipping.
  void gradients(double loss_scale = 1);
  /// Records the watched parameters and closes the step. In lock-step it then sets them to the reference's.
  /// False: the gate wants no more steps, so leave the loop.
  [[nodiscard]] bool step(bool skipped = false);

  /// These belong to the step that is open.
  void scalar(std::string_view name, double value);
  /// Each index of the first dimension is a sample. Elements equal to `padding` are left out of its fingerprint.
  void samples(const at::Tensor& rows, std::optional<std::int64_t> padding = std::nullopt);

  /// For a training that keeps its shards in buffers of its own: what `watch`, `gradients` and `step` are made of.
  void nudge(const at::Tensor& values, const Shard& shard = {});
  void initial_parameter(std::string_view name, const at::Tensor& values, const Shard& shard = {});
  void gradient(std::string_view name, const at::Tensor& values, const Shard& shard = {});
  void parameter(std::string_view name, const at::Tensor& values, const Shard& shard = {});
  /// After `step`: whether the gate has weights for the next one. If so, `follow` sets each shard to them.
  /// A training that calls these says so with `can_lock_step`, before its first step.
  [[nodiscard]] bool follows() const { return follows_; }
  void follow(std::string_view name, const at::Tensor& values, const Shard& shard = {});
  void can_lock_step();

  /// Call it just before a collective, so that a hang can be explained. `group` and `peer` are ranks of the world.
  void collective(std::string_view kind, const std::vector<int>& group, const at::Tensor& values,
                  std::optional<int> peer = std::nullopt, const char* file = __builtin_FILE(),
                  unsigned line = __builtin_LINE());

  /// The trace format lists the facts. `watch` records `precision` and `device` unless they were given.
  void fact(std::string_view name, std::string_view value);
  void fact(std::string_view name, double value);
  void counts(std::string_view name, const std::map<std::string, std::int64_t>& values);
  void versions(const std::map<std::string, std::string>& versions);

  /// Each of these is the last word: the training failed, cannot run on this machine, or is over.
  void error(std::string_view message);
  void skip(std::string_view reason);
  void end();

 private:
  struct Watched {
    std::string name;
    at::Tensor parameter;
    Shard shard;
  };

  template <typename Action>
  void guarded(std::string_view subject, Action action);
  void write(const std::string& record, bool flush = false);
  void keep(std::string_view name, const at::Tensor& values, const Shard& shard);
  void keep_step();
  void write_fact(std::string_view name, const std::string& json);
  void write_tensor(std::string_view kind, std::int64_t step, std::string_view name, const at::Tensor& values,
                    const Shard& shard);

  Settings settings_;
  std::ofstream file_;
  std::vector<Watched> watched_;
  std::int64_t step_ = 1;
  int precision_bits_;  ///< Of the coarsest watched parameter; 0 once the user has named the precision.
  int exceptions_at_start_;
  bool has_device_ = false;
  bool nudged_ = false;
  bool can_lock_step_ = false;
  bool follows_ = false;
  std::int64_t kept_bytes_ = 0;
  bool over_ = false;
};

}  // namespace gradgate
