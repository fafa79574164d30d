#include "pinning/habits.hpp"

namespace gradgate::testing {
namespace {

/// Each passes as it is, and is caught with a loss that is twice too large.
void expect_right_verdicts(const std::string& file, const std::vector<std::string>& names, int accumulation = 2) {
  std::vector<Habit> habits;
  for (const auto& name : names) habits.insert(habits.end(), {{name}, {name, "undivided"}});
  const Habits gate(file, habits, accumulation);
  for (const auto& name : names) {
    gate.expect_pass(name);
    gate.expect_doubled_gradients(name);
  }
}

}  // namespace

TEST(PinnedWeights, UnderEveryWrapper) {
  expect_right_verdicts("weights", {"seeded_by_rank", "lazy", "fsdp1", "sharded_initialisation", "tensor_parallel",
                                    "moving_average_as_teacher"});
}

TEST(PinnedWeights, UnderDeepSpeed) {
  expect_right_verdicts("frameworks", {"deepspeed_stage_2", "deepspeed_sharded_initialisation"});
}

TEST(PinnedRows, FromEveryLoader) {
  expect_right_verdicts("rows", {"augmented_in_workers", "iterable", "weighted", "stateful", "prefetched_by_a_thread",
                                 "labels_from_indices"});
}

TEST(PinnedRows, FromAccelerate) {
  expect_right_verdicts("frameworks", {"accelerate_dispatching", "accelerate_splitting"});
}

TEST(PinnedRows, MadeByHand) {
  expect_right_verdicts("rows", {"from_a_function", "indexed_in_the_loop", "masked_in_the_loop"});
}

TEST(PinnedRows, OfEveryForm) {
  expect_right_verdicts("rows", {"after_a_peek", "nested", "ragged", "time_first", "list_of_images"});
}

TEST(PinnedRows, WithTimeFirstAndNoLoader) {
  expect_right_verdicts("rows", {"time_first_from_a_function", "time_first_and_square"});
}

TEST(PinnedRows, AnActivationIsNoSample) {
  Habits("rows", {{"head_on_detached_activations"}}).expect_pass("head_on_detached_activations");
}

TEST(PinnedRows, HideNoBugInTheDataWhateverTheirSource) {
  const std::vector<Habit> habits{{"augmented_in_workers", "no_sampler"},
                                  {"augmented_in_workers", "no_set_epoch"},
                                  {"iterable", "no_sampler"},
                                  {"from_a_function", "no_sampler"},
                                  {"indexed_in_the_loop", "no_sampler"},
                                  {"indexed_in_the_loop", "no_set_epoch"},
                                  {"masked_in_the_loop", "no_sampler"},
                                  {"masked_in_the_loop", "no_set_epoch"}};
  const Habits gate("rows", habits);
  for (const Habit& habit : habits)
    gate.expect(habit, "mismatch", habit.bug == "no_sampler" ? "same rows" : "the epoch");
}

TEST(PinnedNoise, InThePass) { expect_right_verdicts("noise", {"stochastic_depth", "layer_drop", "variational"}); }

TEST(PinnedNoise, InTheLoopAndFromTheScriptsOwnGenerators) {
  expect_right_verdicts("noise", {"diffusion", "own_generators", "noise_from_own_generators", "adversarial"});
}

TEST(PinnedNoise, InLightningsStepWithTwoOptimizers) {
  expect_right_verdicts("frameworks", {"lightning_adversarial"}, 1);
}

}  // namespace gradgate::testing
