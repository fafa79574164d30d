#pragma once

#include "parallel/checkpoint.hpp"
#include "parallel/parts.hpp"

namespace gradgate::builtin {

/// What stays the same through a training, whatever its layouts.
struct Training {
  const Options& options;
  const Dataset& dataset;
  const Parts& parts;
  const Transport& transport;
  std::vector<ParameterSpec> specs = parameter_specs(options, dataset.vocabulary());
};

/// One rank's part of a training under one layout.
class Trainer {
 public:
  Trainer(const Training& training, const Layout& layout, const Snapshot& start);

  struct Outcome {
    bool skipped;  ///< An overflow left the update out.
    bool go_on;    ///< The gate wants more steps.
  };

  /// Trains on one global batch and records it.
  Outcome step();
  /// The mean loss of the held-out rows, on every rank.
  double evaluate();
  void clear_gradients() const;
  void save(const std::filesystem::path& folder) const;

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const Mesh& mesh() const { return mesh_; }
  const std::map<std::string, int64_t>& peak_bytes() { return stage_.peak_bytes(); }

 private:
  [[nodiscard]] Tensor label_losses(const Tensor& logits, const Batch& batch) const;
  [[nodiscard]] Tensor micro_batch_loss(const Tensor& logits, const Batch& batch, const Window& window) const;
  /// Forward and backward over the window. Gives this rank's loss.
  double accumulate(const std::vector<Batch>& batches, const Window& window);
  /// False if an overflow left the update out.
  bool update(const Window& window, double learning_rate);
  void follow_reference();
  [[nodiscard]] double backward_scale() const;

  const Options& options_;
  const Dataset& dataset_;
  const Parts& parts_;
  Recorder& recorder_;
  Mesh mesh_;
  Stage stage_;
  Progress progress_;
};

}  // namespace gradgate::builtin
