#include <thread>

#include "parallel/trainer.hpp"
#include "registry.hpp"

namespace gradgate::builtin {
namespace {

/// The loop updates on the first micro-batch of each window, inside a wrapper that lets only the last one through.
struct AccumulateTwice final : Timing {
  [[nodiscard]] bool updates_after(int64_t index, const Window& window) const override {
    return index % window.accumulation == 0 && Timing::updates_after(index, window);
  }
};

struct InvertedNoSync final : Timing {
  [[nodiscard]] bool reduces_after(int64_t index, const Window& window) const override {
    return !Timing::reduces_after(index, window);
  }
};

/// Validation is timed in micro-batches, and clears the gradients to save memory.
struct ZeroGradMidWindow final : Timing {
  void after_micro_batch(Trainer& trainer, int64_t index, const Window& window) const override {
    if (index > 0 || window.micro_batches == 1 || !trainer.options().evaluates_after(window.step)) return;
    trainer.clear_gradients();
    trainer.evaluate();
  }
};

struct SchedulePerMicroBatch final : Timing {
  [[nodiscard]] int64_t schedule_ticks(const Window& window) const override { return window.micro_batches; }
};

/// Saving is left to rank 0, but the code that saves waits for all ranks.
struct Rank0OnlyCollective final : Timing {
  void after_step(Trainer& trainer, const Window& window) const override {
    if (window.step == 1 && trainer.mesh().all.is_first()) trainer.mesh().all.barrier();
  }
};

struct SlowTeardown final : Timing {
  void after_training(int rank) const override {
    if (rank == 1) std::this_thread::sleep_for(std::chrono::hours(1));
  }
};

}  // namespace

Injections timing_faults() {
  return {
      {"accumulate_twice", replace<&Parts::timing, AccumulateTwice>},
      {"inverted_no_sync", replace<&Parts::timing, InvertedNoSync>},
      {"zero_grad_mid_window", replace<&Parts::timing, ZeroGradMidWindow>},
      {"schedule_per_micro_batch", replace<&Parts::timing, SchedulePerMicroBatch>},
      {"rank0_only_collective", replace<&Parts::timing, Rank0OnlyCollective>},
      {"slow_teardown", replace<&Parts::timing, SlowTeardown>},
  };
}

}  // namespace gradgate::builtin
