#include "studied.hpp"

namespace gradgate::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Cause, EachWayToMisweighMicroBatchesIsNamedWithItsWeights) {
  const Studied cells(tokens, "healthy, mean_of_means, rank_means, one_term, dropped", "coupled: accept");
  EXPECT_EQ(cells.outcome("healthy"), "pass");
  EXPECT_EQ(cells["healthy"].at("looks").size(), 1);
  for (const char* name : {"mean_of_means", "rank_means", "one_term", "dropped"})
    EXPECT_EQ(cells.outcome(name), "mismatch weighting") << cells.says(name);
  // The micro-batches of step 1 hold 6, 14, 11 and 17 labels.
  EXPECT_THAT(cells.says("mean_of_means"),
              HasSubstr("at step 1, micro-batches count 25% each, but hold 12%, 29%, 23% and 35% of the labels"));
  EXPECT_THAT(cells.says("rank_means"), AllOf(HasSubstr("count 18%, 23%, 32% and 27%"), HasSubstr("Every rank")));
  EXPECT_THAT(cells.says("one_term"), HasSubstr("in one term of the loss at step 1, micro-batches count 25% each"));
  EXPECT_THAT(cells.says("dropped"), HasSubstr("weigh 0.00, 0.00, 1.00 and 1.00 times"));
}

TEST(Cause, AModuleIsLocatedForwardAndBackwardWithItsClassAndLine) {
  const Studied cells(tokens, "norm, backward");
  EXPECT_EQ(cells.place("norm"), "part_input blocks.1");
  EXPECT_THAT(cells.says("norm"),
              AllOf(HasSubstr("`blocks.1` (Block, train.py:47)"), HasSubstr("`blocks.1.up` at train.py:50")));
  EXPECT_EQ(cells.place("backward"), "input_gradient blocks.1.act");
  EXPECT_THAT(cells.says("backward"), HasSubstr("(Activation, train.py:37)"));

  const Json& location = cells.cause("backward").at("location");
  for (const Json& module : location.at("modules")) {
    const std::string name = module.at("name");
    EXPECT_LE(module.at("forward"), location.at("allowed")) << name;
    const bool comes_before = name == "head" || name.starts_with("blocks.2") || name == "blocks.1.down";
    EXPECT_EQ(module.at("backward") <= location.at("allowed"), comes_before || name == "Model") << name;
  }
}

TEST(Cause, ACoupledLossIsInconclusiveUntilItIsAccepted) {
  const Studied reported(coupled, "experts");
  EXPECT_EQ(reported.outcome("experts"), "inconclusive coupled");
  EXPECT_EQ(reported.status(), 3);
  EXPECT_THAT(reported.says("experts"), AllOf(HasSubstr("`router`"), HasSubstr("`coupled: accept`")));
  EXPECT_THAT(reported.cause("experts").at("source").at("text"), HasSubstr("gates.mean(0)"));

  const Studied accepted(coupled, "experts, experts_times_world, negatives_detached", "coupled: accept");
  EXPECT_EQ(accepted.outcome("experts"), "pass");
  EXPECT_THAT(accepted.says("experts"), HasSubstr("with the same rows in every micro-batch"));
  EXPECT_EQ(accepted.outcome("experts_times_world"), "mismatch module");
  EXPECT_THAT(accepted.says("experts_times_world"),
              AllOf(HasSubstr("`router`"), HasSubstr("world_size"), Not(HasSubstr("gather"))));
  EXPECT_EQ(accepted["negatives_detached"].at("verdict"), "mismatch");
  EXPECT_THAT(accepted.says("negatives_detached"),
              AllOf(HasSubstr("all_gather of fp32 [4, 8]"), HasSubstr("train.py:41")));
}

TEST(Cause, AReferenceOnFewerRowsMayHaveSmallerGradients) {
  const Studied cells(coupled, "negatives_of_both_views_by_fixed_size, negatives_of_both_views_undivided");
  EXPECT_EQ(cells.outcome("negatives_of_both_views_by_fixed_size"), "inconclusive coupled");
  EXPECT_EQ(cells["negatives_of_both_views_undivided"].at("verdict"), "mismatch");
}

}  // namespace gradgate::testing
