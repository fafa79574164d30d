#include <cmath>

#include "runs.hpp"

namespace gradgate::testing {

using ::testing::Contains;
using ::testing::HasSubstr;

TEST_F(Comparison, RoundOffPassesUnderACalibratedThreshold) {
  const auto cell = verdict();
  EXPECT_EQ(cell.verdict, Verdict::pass) << cell.explanation;
  const auto& gradients = cell.metrics.at("gradients");
  EXPECT_EQ(gradients.threshold_source, ThresholdSource::calibrated);
  EXPECT_EQ(gradients.steps_compared, 4);
  EXPECT_GT(gradients.threshold_used, 0.01);
  EXPECT_LT(gradients.threshold, 1e-5);
}

TEST_F(Comparison, AnErrorOfATenThousandthInOneTensorFails) {
  add(candidate.trace.steps[3].gradients["up.weight"], random_tensor(99, 1), 1e-4);
  const auto cell = verdict();
  ASSERT_EQ(cell.verdict, Verdict::mismatch);
  const Divergence first = cell.first_divergence.value_or(Divergence{});
  EXPECT_EQ(first.step, 3);
  EXPECT_EQ(first.tensor, "up.weight");
  EXPECT_EQ(cell.pattern, Pattern::unknown);
}

TEST_F(Comparison, AUsersThresholdReplacesTheCalibratedOne) {
  scale_gradients(1.001, 1, 4);
  criteria.thresholds["gradients"] = {Threshold::Kind::fixed, 1e-2};
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  criteria.thresholds["gradients"].value = 1e-4;
  EXPECT_EQ(verdict().verdict, Verdict::mismatch);
}

TEST_F(Comparison, InBf16AnUpdateOfAnotherSizeFailsThoughNoTensorStandsOut) {
  nudged = made_up_run(2, 0.08);
  candidate = made_up_run(3, 0.08);
  criteria.precision = Precision::bf16;
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  for (auto& [number, step] : candidate.trace.steps) {
    for (auto& [name, tensor] : step.parameters) {
      add(tensor, {.sketch = tensor.sketch.minus(reference.trace.steps[0].parameters[name].sketch)}, -0.2);
    }
  }
  EXPECT_EQ(verdict().pattern, Pattern::update);
}

TEST_F(Comparison, NoiseThatWouldHideABugIsNoPass) {
  nudged = made_up_run(2, 0.1);
  const auto cell = verdict();
  EXPECT_EQ(cell.verdict, Verdict::inconclusive);
  EXPECT_EQ(cell.pattern, Pattern::round_off);
}

TEST_F(Comparison, AReferenceWithOtherWeightsEachTimeCannotJudge) {
  nudged.trace.steps[0].parameters["up.weight"] = random_tensor(99, 1);
  EXPECT_EQ(verdict().pattern, Pattern::unrepeatable);
}

TEST_F(Comparison, MissingGradientsNeverPass) {
  candidate.trace.steps[2].gradients.clear();
  EXPECT_EQ(verdict().verdict, Verdict::inconclusive);
  candidate.trace = {};
  EXPECT_EQ(verdict().verdict, Verdict::inconclusive);
}

TEST_F(Comparison, GradientsThatAreAllZeroAreNoEvidence) {
  for (auto* run : {&reference, &nudged, &candidate}) {
    for (auto& [number, step] : run->trace.steps) {
      for (auto& [name, tensor] : step.gradients) add(tensor, tensor, -1);
    }
  }
  EXPECT_EQ(verdict().verdict, Verdict::inconclusive);
}

TEST_F(Comparison, ATensorWithAMissingShardNeverPasses) {
  candidate.trace.steps[1].gradients["up.weight"].whole = false;
  EXPECT_EQ(verdict().pattern, Pattern::partial_tensor);
}

TEST_F(Comparison, NanIsNonfiniteInTheCandidateAndInconclusiveOnBothSides) {
  Tensor& tensor = candidate.trace.steps[2].gradients["norm.weight"];
  add(tensor, tensor, std::nan(""));
  tensor.nonfinite_rank = 1;
  const auto cell = verdict();
  EXPECT_EQ(cell.verdict, Verdict::nonfinite);
  EXPECT_THAT(cell.explanation, HasSubstr("step 2, on rank 1, in the gradient of `norm.weight`"));
  reference.trace.steps[2].gradients["norm.weight"] = tensor;
  EXPECT_EQ(verdict().verdict, Verdict::inconclusive);
}

TEST_F(Comparison, OneRanksLossIsAWarningUnlessRequired) {
  losses() = {{1, 5.2}, {2, 2.4}, {3, 1.7}, {4, 1.2}};
  const auto cell = verdict();
  EXPECT_EQ(cell.verdict, Verdict::pass);
  EXPECT_THAT(judgement.warnings, Contains(About(Topic::one_ranks_loss, 1)));
  criteria.require = {"loss"};
  EXPECT_EQ(verdict().verdict, Verdict::mismatch);
}

TEST_F(Comparison, ALossAtAConstantRatioFailsThoughTheGradientsAgree) {
  for (auto& [step, loss] : losses()) loss *= 2;
  const auto cell = verdict();
  EXPECT_EQ(cell.pattern, Pattern::logged_loss);
  EXPECT_THAT(cell.explanation, HasSubstr("world_size ×"));
}

TEST_F(Comparison, OneRanksLossDoesNotMoveTheFirstBadStep) {
  losses() = {{1, 5.2}, {2, 2.4}, {3, 1.7}, {4, 1.2}};
  scale_gradients(0.5, 3, 3);
  const auto cell = verdict();
  EXPECT_EQ(cell.first_divergence.value_or(Divergence{}).step, 3);
  EXPECT_EQ(cell.pattern, Pattern::one_step);
}

TEST_F(Comparison, DropoutMakesADifferenceInconclusiveButNotUnequalReplicas) {
  candidate.trace.ranks[0].facts.dropout = {"block.drop"};
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  scale_gradients(1.1, 1, 4);
  EXPECT_EQ(verdict().verdict, Verdict::inconclusive);
  EXPECT_THAT(judgement.harmless, Contains(Harmless::noise));
  EXPECT_THAT(judgement.obstacle.value().reason, About(Topic::noise_follows_layout, 0, "block.drop"));
  candidate.trace.steps[1].parameters["up.weight"].differing_ranks = {0, 1};
  EXPECT_EQ(verdict().pattern, Pattern::replicas);
}

TEST_F(Comparison, RanksThatTrainedAloneCannotPass) {
  criteria.world_size = 2;
  EXPECT_EQ(verdict().pattern, Pattern::no_group);
}

TEST_F(Comparison, AFailedProbeIsNotTheTrainingsCrash) {
  candidate.outcome.kind = Outcome::Kind::failed;
  EXPECT_EQ(verdict().verdict, Verdict::crash);
  candidate.trace.ranks[0].probe_error = "KeyError";
  EXPECT_EQ(verdict().pattern, Pattern::probe_failed);
}

TEST_F(Comparison, AStepSkippedOnOneSideEndsTheComparison) {
  candidate.trace.steps[3].skipping_ranks = 1;
  scale_gradients(7, 3, 4);
  EXPECT_EQ(verdict().pattern, Pattern::loss_scale);
}

TEST_F(Comparison, EachThresholdNamesTheTermThatSetIt) {
  MetricReport gradients = verdict().metrics.at("gradients");
  EXPECT_THAT(gradients.threshold_terms,
              ::testing::Each(::testing::AnyOf(Term::drift, Term::drift_of_all, Term::spill)));
  EXPECT_EQ(gradients.threshold_terms.size(), gradients.thresholds.size());
  EXPECT_EQ(verdict().metrics.at("loss").threshold_term, Term::round_off) << "the nudge did not move it";
  EXPECT_EQ(verdict().metrics.at("samples").threshold_term, Term::exact);
  criteria.thresholds["gradients"] = {Threshold::Kind::fixed, 1e-2};
  EXPECT_EQ(verdict().metrics.at("gradients").threshold_term, Term::user);
  nudged.trace.ranks[0].facts.nudged.reset();
  EXPECT_EQ(verdict().metrics.at("loss").threshold_term, Term::defaults);
}

TEST_F(Comparison, WithNoReferenceTheChecksOnOneRunAreMade) {
  const auto alone = [&] {
    const Evidence evidence{.candidate = &candidate};
    return report_cell({evidence, judge(evidence, criteria)}, criteria);
  };
  EXPECT_EQ(alone().verdict, Verdict::pass);
  EXPECT_THAT(alone().metrics, ::testing::ElementsAre(::testing::Key("replicas"), ::testing::Key("samples")));
  candidate.trace.steps[2].parameters["up.weight"].differing_ranks = {0, 1};
  EXPECT_EQ(alone().verdict, Verdict::mismatch);
  EXPECT_EQ(alone().pattern, Pattern::replicas);
  candidate.trace = {};
  EXPECT_EQ(alone().pattern, Pattern::nothing_compared);
}

TEST_F(Comparison, ALossThatIsEstimatedOnOtherBatchesIsLeftOutUnlessRequired) {
  const auto estimate = [](gradgate::Run& run, double shift) {
    for (const auto& [name, stage] : {std::pair("train_loss", Stage::training), std::pair("eval_loss", Stage::stated)})
      run.log.series[name] = {name, {{2, 3 + shift}, {4, 2 - shift}}, stage};
    run.log.counts_from_one = true;
  };
  estimate(reference, 0);
  estimate(nudged, 0);
  estimate(candidate, 0.1);
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  EXPECT_THAT(judgement.left_out, Contains(About(Topic::estimated_elsewhere, "eval_loss")));
  criteria.require = {"eval_loss"};
  EXPECT_EQ(verdict().verdict, Verdict::mismatch);
  criteria.require.clear();
  candidate.log.series["train_loss"] = reference.log.series["train_loss"];
  EXPECT_EQ(verdict().verdict, Verdict::mismatch) << "the batches are the same";
}

TEST_F(Comparison, AnEvaluationOnOtherRowsIsLeftOutButOneThatLosesARowIsNot) {
  reference.trace.ranks[0].scalars["eval_loss"][4] = nudged.trace.ranks[0].scalars["eval_loss"][4] = 2;
  candidate.trace.ranks[0].scalars["eval_loss"][4] = 2.1;
  reference.trace.ranks[0].facts.eval_rows = {"a", "b", "c", "d"};
  candidate.trace.ranks[0].facts.eval_rows = {"a", "b", "c"};
  EXPECT_EQ(verdict().verdict, Verdict::mismatch);
  candidate.trace.ranks[0].facts.eval_rows = {"a", "x", "y"};
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  EXPECT_THAT(judgement.left_out, Contains(About(Topic::other_evaluation, "eval_loss")));
  candidate.trace.ranks[0].facts.eval_rows = {"a", "b", "c", "x"};
  EXPECT_EQ(verdict().verdict, Verdict::pass) << "each takes the first rows of its own stream";
  reference.trace.ranks[0].facts.evaluation_census = Census{};
  EXPECT_EQ(verdict().verdict, Verdict::mismatch) << "a loader with an end has the same rows in every layout";
}

TEST_F(Comparison, AnEvaluationThatTheGateCutIsLeftOutUnlessItsLossIsNan) {
  reference.trace.ranks[0].scalars["eval_loss"][4] = nudged.trace.ranks[0].scalars["eval_loss"][4] = 2;
  candidate.trace.ranks[0].scalars["eval_loss"][4] = 4;
  EXPECT_EQ(verdict().verdict, Verdict::mismatch);
  candidate.trace.ranks[0].facts.evaluation_cut = true;
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  EXPECT_THAT(judgement.left_out, Contains(About(Topic::evaluation_cut)));
  candidate.trace.ranks[0].scalars["eval_loss"][4] = NAN;
  EXPECT_EQ(verdict().verdict, Verdict::nonfinite);
}

TEST_F(Comparison, AnUpdateByHandMayMakeUpForTheGradientsScaleHoweverWideOneTensorsThresholdIs) {
  for (auto* run : {&reference, &nudged, &candidate}) {
    run->trace.ranks[0].facts.optimizer = "adaptive";
    run->trace.ranks[0].facts.hand_update = true;
    for (auto& [number, step] : run->trace.steps) {
      for (auto& [name, tensor] : step.parameters) tensor.elements = 1;
    }
  }
  scale_gradients(2, 1, 4);
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  EXPECT_THAT(judgement.left_out, Contains(About(Topic::gradient_scale)));
  for (auto& [number, step] : candidate.trace.steps) {
    for (auto& [name, tensor] : step.parameters)
      add(tensor, {.sketch = tensor.sketch.minus(reference.trace.steps[0].parameters[name].sketch)}, 1);
  }
  EXPECT_EQ(verdict().verdict, Verdict::mismatch) << "the weights moved twice as far too";
}

TEST_F(Comparison, AControlMustFailInTheWayItSays) {
  scale_gradients(0.5, 1, 4);
  const auto meets = [&](const Expectation& expectation) {
    criteria.expectation = expectation;
    return verdict().as_expected;
  };
  EXPECT_TRUE(meets({{Verdict::mismatch}, "gradients", 1, 0.5}));
  EXPECT_FALSE(meets({{Verdict::mismatch}, "loss"}));
  EXPECT_FALSE(meets({{Verdict::mismatch}, "gradients", 2}));
  EXPECT_FALSE(meets({{Verdict::mismatch}, "gradients", 1, 0.25}));
  EXPECT_FALSE(meets({{Verdict::hang}}));
}

}  // namespace gradgate::testing
