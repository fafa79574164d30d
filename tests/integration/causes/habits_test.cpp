#include "studied.hpp"

namespace gradgate::testing {

using ::testing::HasSubstr;

TEST(Cause, TheRarerWeightingsAndALateFaultAreNamed) {
  const Studied cells(tokens, "summed_means, round_means, by_rank, late_norm");
  EXPECT_THAT(cells.says("summed_means"), HasSubstr("micro-batches count 50% each"));
  EXPECT_THAT(cells.says("round_means"), HasSubstr("Every round of the accumulation counts alike"));
  EXPECT_THAT(cells.says("by_rank"), HasSubstr("weigh 1.00, 2.00, 1.00 and 2.00 times"));
  EXPECT_EQ(cells.place("late_norm"), "part_input blocks.1");
  EXPECT_EQ(cells.cause("late_norm").at("step"), 3);
}

TEST(Cause, IsFoundInAnUnseededShardedAndCheckpointedTrainingIn16Bits) {
  const Studied cells(std::string(tokens) + " unseeded fsdp checkpointed bf16", "mean_of_means, norm, backward");
  EXPECT_THAT(cells.says("mean_of_means"), HasSubstr("micro-batches count 25% each"));
  EXPECT_EQ(cells.place("norm"), "part_input blocks.1");
  EXPECT_EQ(cells.place("backward"), "input_gradient blocks.1.act");
}

TEST(Cause, AcceptingCouplingPassesInBatchNegativesAndNoBugInThem) {
  const Studied cells(
      coupled, "negatives, negatives_of_both_views, negatives_gathered, negatives_without_offset, experts_and_late_bug",
      "coupled: accept");
  for (const char* name : {"negatives", "negatives_of_both_views", "negatives_gathered"})
    EXPECT_EQ(cells.outcome(name), "pass") << name << ": " << cells.says(name);
  // With the same rows on every rank, this bug would not show.
  EXPECT_EQ(cells.outcome("negatives_without_offset"), "mismatch module");
  EXPECT_EQ(cells.cause("negatives_without_offset").at("coupling"), "refuted");
  EXPECT_THAT(cells.says("experts_and_late_bug"), HasSubstr("even with the same rows"));
  EXPECT_EQ(cells["experts_and_late_bug"].at("first_divergence").at("step"), 3);
}

TEST(Cause, CouplingIsToldFromABugInAShuffledUnseededTraining) {
  const Studied cells(std::string(coupled) + " unseeded", "negatives, negatives_detached", "coupled: accept");
  EXPECT_EQ(cells.outcome("negatives"), "pass") << cells.says("negatives");
  EXPECT_EQ(cells["negatives_detached"].at("verdict"), "mismatch");
}

TEST(Cause, StandardisedAdvantagesAreCoupledThoughTheRowsAreMadeInTheLoop) {
  EXPECT_EQ(Studied(coupled, "policy", "coupled: accept").outcome("policy"), "pass");
}

}  // namespace gradgate::testing
