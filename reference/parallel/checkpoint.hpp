#pragma once

#include <filesystem>

#include "parallel/optimizer.hpp"
#include "parallel/sampler.hpp"
#include "parallel/stage.hpp"

namespace gradgate::builtin {

/// All that a training remembers besides its tensors.
struct Progress {
  int64_t steps = 0;
  int64_t updates = 0;
  int64_t schedule_ticks = 0;
  int64_t tokens_seen = 0;
  DataPosition position;
  LossScale loss_scale;
};

/// A training between two steps, in whole tensors on the CPU, so that any layout can start from it.
struct Snapshot {
  Weights weights;
  std::vector<Weights> moments;  ///< None before the first step.
  Progress progress;
};

/// Each rank writes its own slices to a file of its own.
void save_checkpoint(const std::filesystem::path& folder, int rank, const Stage& stage, const Progress& progress);

/// Puts together the files of `ranks` ranks. Throws if they leave a part of a tensor out.
Snapshot load_checkpoint(const std::filesystem::path& folder, int64_t ranks, const std::vector<ParameterSpec>& specs,
                         const Options& options);

}  // namespace gradgate::builtin
