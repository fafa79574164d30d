#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/sketch.hpp"
#include "model/vocabulary.hpp"

namespace gradgate {

struct SavedTensor {
  std::string file;  ///< From `{out}`.
  std::string key;
  Sketch sketch;
  double norm = 0;
  std::int64_t elements = 0;
  Precision dtype = Precision::fp32;
};

/// Files that hold one model between them: the shards, the ranks or the steps of a checkpoint.
struct Checkpoint {
  std::string name;  ///< A path from `{out}`, which may have wildcards. The same in every layout.
  std::int64_t files = 0;
  std::optional<std::int64_t> written_after;  ///< The last step that was over when its newest file was written.
  std::vector<SavedTensor> tensors;           ///< Those of the newest file first.
  std::string error;                          ///< Why it could not be read.
};

/// The weights that a run left in `{out}`.
struct Saved {
  std::vector<Checkpoint> checkpoints;
  bool was_stopped = false;  ///< The gate ended the training, which so never came to its last lines.
};

}  // namespace gradgate
