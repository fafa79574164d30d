#pragma once

#include "data/batch.hpp"

namespace gradgate::builtin {

/// The micro-batches of one step.
struct Window {
  int64_t step = 0;
  int64_t micro_batches = 1;  ///< On each rank. Fewer than `accumulation` for a short last batch.
  int64_t accumulation = 1;
  int64_t ranks = 1;       ///< Data ranks.
  double rank_labels = 0;  ///< Over this rank's micro-batches.
  double labels = 0;       ///< Over those of all ranks.
};

/// Makes the mean over ranks and micro-batches of their losses equal the mean over all the step's labels.
class LossScaling {
 public:
  virtual ~LossScaling() = default;

  /// What the sum of a micro-batch's losses is divided by: not its own number of labels, but the average one.
  [[nodiscard]] virtual double label_count(const Window& window, const Batch& /*batch*/) const {
    return window.labels / static_cast<double>(window.micro_batches * window.ranks);
  }

  /// A user's function has divided by the whole step's labels already, so the two means to come must be undone.
  [[nodiscard]] virtual double custom_loss_factor(const Window& window) const {
    return static_cast<double>(window.micro_batches * window.ranks);
  }

  /// The mean over micro-batches, for the log and for the gradient.
  [[nodiscard]] virtual double divisor(const Window& window) const { return static_cast<double>(window.micro_batches); }
  [[nodiscard]] virtual Tensor for_backward(const Tensor& loss, const Window& window) const {
    return loss.div(divisor(window));
  }

  /// Evaluation sums over ranks and takes no mean of them.
  [[nodiscard]] virtual double evaluation_loss(double sum, double labels, int64_t /*ranks*/) const {
    return sum / labels;
  }
};

class Trainer;

/// When things happen in the training loop.
class Timing {
 public:
  virtual ~Timing() = default;

  [[nodiscard]] virtual bool reduces_after(int64_t index, const Window& window) const {
    return index + 1 == window.micro_batches;
  }
  [[nodiscard]] virtual bool updates_after(int64_t index, const Window& window) const {
    return index + 1 == window.micro_batches;
  }
  /// How far the learning rate's schedule moves in a step.
  [[nodiscard]] virtual int64_t schedule_ticks(const Window& /*window*/) const { return 1; }

  /// Callbacks, as a framework offers them.
  virtual void after_micro_batch(Trainer& /*trainer*/, int64_t /*index*/, const Window& /*window*/) const {}
  virtual void after_step(Trainer& /*trainer*/, const Window& /*window*/) const {}
  virtual void after_training(int /*rank*/) const {}
};

}  // namespace gradgate::builtin
