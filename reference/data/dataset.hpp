#pragma once

#include <vector>

#include "data/random.hpp"
#include "options/options.hpp"

namespace gradgate::builtin {

inline constexpr int64_t pad_token = 0;
inline constexpr int64_t mask_token = 1;
inline constexpr int64_t no_label = -100;

struct Row {
  int64_t id = 0;
  std::vector<int64_t> inputs;
  std::vector<int64_t> labels;  ///< One for each input.
  double weight = 1;            ///< Of each of its labels in the loss.
};

/// Rows of unequal length, made from the seed or from a text file. Even data would hide most bugs.
class Dataset {
 public:
  /// Throws InputError for a text file that is too short to train and evaluate on.
  explicit Dataset(const Options& options);

  [[nodiscard]] int64_t vocabulary() const { return vocabulary_; }
  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(training_.size()); }
  [[nodiscard]] const std::vector<Row>& evaluation() const { return evaluation_; }

  /// A permutation of the training rows.
  [[nodiscard]] std::vector<int64_t> shuffled(int64_t seed, int64_t epoch) const;

  /// The global batch of `step`, from `position` in `order`. It is short at the end of an epoch.
  [[nodiscard]] std::vector<Row> batch(const std::vector<int64_t>& order, int64_t position, int64_t step) const;

 private:
  int64_t vocabulary_;
  int64_t global_batch_;
  int64_t unlabeled_step_;
  std::vector<Row> training_;
  std::vector<Row> evaluation_;
};

}  // namespace gradgate::builtin
