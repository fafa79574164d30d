#include "runs.hpp"
#include "trace/read_facts.hpp"

namespace gradgate::testing {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Kind = Look::Kind;

/// Lets the judge ask for looks. A look's candidate is healthy unless a test gives it another.
class Looks : public Comparison {
 protected:
  Looks() {
    criteria.can_rerun = true;
    criteria.params = params;
  }

  CellReport decided() {
    later[Kind::as_written] = candidate;
    for (auto& [kind, run] : later) add_facts(run.trace.ranks[0].facts, facts);
    for (auto* run : {&reference, &healthy}) add_facts(run->trace.ranks[0].facts, facts);
    const auto calibration = calibrate(reference, nudged);
    asked.clear();
    calibrated.clear();
    const auto runs = [&](const Look& look) {
      asked.push_back(look);
      return Evidence{{&reference}, later.contains(look.kind) ? &later[look.kind] : &healthy};
    };
    Inquiry inquiry(criteria, runs, [&](const Evidence& evidence) {
      calibrated.push_back(evidence.look.kind);
      return &calibration.value();
    });
    const JudgedLook decisive = decide(inquiry);
    judgement = decisive.judgement;
    return report_cell(decisive, criteria);
  }

  [[nodiscard]] bool was_asked(Kind kind) const { return std::ranges::count(asked, kind, &Look::kind) > 0; }

  /// Moves one tensor's gradient at step 2.
  void disturb(double size) { add(candidate.trace.steps[2].gradients["up.weight"], random_tensor(77, size), 1); }

  void draw(std::int64_t step, const std::vector<std::string>& rows) {
    candidate.trace.ranks[0].steps[step].rows = rows;
    candidate.trace.steps[step].samples.clear();
    for (const auto& row : rows) ++candidate.trace.steps[step].samples[row];
    disturb_all(step);
  }

  void disturb_all(std::int64_t step) {
    for (auto& [name, tensor] : candidate.trace.steps[step].gradients)
      add(tensor, random_tensor(step + name.size(), 1), 1);
  }

  Facts facts{.capabilities = {"pins"}, .device = "cpu", .pinned = {"weights", "samples", "noise"}};
  gradgate::Run healthy = made_up_run(4);
  std::map<Kind, gradgate::Run> later;
  std::vector<Look> asked;
  std::vector<Kind> calibrated;
};

TEST_F(Looks, AHealthyCellCostsOne) {
  EXPECT_EQ(decided().verdict, Verdict::pass);
  EXPECT_EQ(asked.size(), 1U);
}

TEST_F(Looks, ASmallDifferenceThatRepeatsAndGoesWithOtherWeightsIsRoundOff) {
  disturb(0.01);
  later[Kind::candidate_repeated] = candidate;
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::pass);
  EXPECT_THAT(judgement.warnings, Contains(About(Topic::flipped_sign, "gradients", 2)));
  ASSERT_TRUE(cell.confirmation);
  EXPECT_EQ(cell.confirmation->first_verdict, Verdict::mismatch);
  EXPECT_GT(std::ranges::find(asked, Kind::perturbed, &Look::kind)->steering.nudge.size, 0);
}

TEST_F(Looks, ADifferenceThatStaysWithOtherWeightsIsABug) {
  disturb(0.01);
  later[Kind::perturbed] = candidate;
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::mismatch);
  EXPECT_EQ(cell.confirmation.value().second_verdict, Verdict::mismatch);
}

TEST_F(Looks, RunsThatStartApartAreCalibratedOnlyOnceTheyArePinned) {
  add(candidate.trace.steps[0].parameters["up.weight"], random_tensor(77, 1), 1);
  EXPECT_EQ(decided().verdict, Verdict::pass);
  EXPECT_THAT(calibrated, ElementsAre(Kind::pinned));
  criteria.pin.automatic = false;
  decided();
  EXPECT_THAT(calibrated, Contains(Kind::as_written));
}

TEST_F(Looks, AGuessAmongEqualConstantsExplainsOnlyTheirOwnGradients) {
  disturb(581);
  later[Kind::candidate_repeated] = later[Kind::perturbed] = candidate;
  criteria.pin.automatic = false;
  candidate.trace.ranks[0].facts.guessed_constants = {"norm.weight"};
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
  candidate.trace.ranks[0].facts.guessed_constants = {"norm.weight", "up.weight"};
  EXPECT_EQ(decided().verdict, Verdict::inconclusive);
}

TEST_F(Looks, RoundOffExcusesNoLargeDifference) {
  disturb(581);
  later[Kind::candidate_repeated] = candidate;
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
}

TEST_F(Looks, ADifferenceThatDoesNotRepeatIsARace) {
  disturb(0.01);
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::mismatch);
  EXPECT_EQ(cell.pattern, Pattern::race);

  facts.device = "cuda:0";
  EXPECT_EQ(decided().verdict, Verdict::pass) << "a GPU's round-off need not repeat";
  disturb(581);
  EXPECT_EQ(decided().pattern, Pattern::race);
}

TEST_F(Looks, PinnedNoiseHidesNeitherAWrongRecomputationNorDrawsThatComeAgain) {
  facts.dropout = {"drop"};
  disturb_all(1);
  ASSERT_EQ(decided().verdict, Verdict::pass);
  Facts& written = candidate.trace.ranks[0].facts;
  written.repeated_draws = {.step = 3, .earlier = 1};
  EXPECT_EQ(decided().pattern, Pattern::repeated_draws);
  reference.trace.ranks[0].facts.repeated_draws = written.repeated_draws;
  EXPECT_EQ(decided().verdict, Verdict::pass);
  EXPECT_THAT(judgement.warnings, Contains(About(Topic::draws_repeat, 3, 1)));

  written.recomputes = true;
  decided();
  EXPECT_THAT(judgement.left_out, Contains(About(Topic::recomputed_masks)));
  written.wrong_recomputation = {.step = 2, .what = "draws", .place = "block.drop"};
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::mismatch);
  EXPECT_THAT(cell.explanation, HasSubstr("recomputes `block.drop` with other random numbers"));
}

TEST_F(Looks, AScaledGradientNeedsNoFurtherLook) {
  scale_gradients(2, 1, 4);
  EXPECT_EQ(decided().pattern, Pattern::gradients_scaled);
  EXPECT_EQ(asked.size(), 1U);
}

TEST_F(Looks, OtherRowsArePinnedUnlessTheUserRequiresThem) {
  for (int step = 1; step <= 4; ++step) draw(step, {fmt::format("x{}", step), fmt::format("y{}", step)});
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::pass);
  EXPECT_THAT(asked.back().steering.pins, ElementsAre(Pin::samples, Pin::noise));
  EXPECT_THAT(judgement.left_out, ElementsAre(About(Topic::no_census)));

  criteria.require = {"samples"};
  EXPECT_EQ(decided().pattern, Pattern::samples);
  criteria.require.clear();
  criteria.pin.automatic = false;
  EXPECT_EQ(decided().pattern, Pattern::samples);
  EXPECT_FALSE(was_asked(Kind::pinned));
}

TEST_F(Looks, APinThatTheProbeDidNotMakeProvesNothing) {
  draw(1, {"x", "y"});
  later[Kind::pinned] = candidate;
  facts.pinned.clear();
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::inconclusive);
  EXPECT_EQ(cell.pattern, Pattern::unpinnable);
}

TEST_F(Looks, ReplicasThatPartLeadThoughTheRowsDiffer) {
  draw(1, {"x", "y"});
  candidate.trace.steps[2].parameters["up.weight"].differing_ranks = {0, 1};
  EXPECT_EQ(decided().pattern, Pattern::replicas);
  EXPECT_EQ(asked.size(), 1U);
}

TEST_F(Looks, AControlThatFailsOnlyByItsShuffleIsNotCaught) {
  draw(1, {"x", "y"});
  criteria.expectation = {.verdicts = {Verdict::mismatch}};
  EXPECT_EQ(decided().pattern, Pattern::control_passed);
  criteria.expectation.metric = "samples";
  EXPECT_FALSE(decided().as_expected);
  criteria.require = {"samples"};
  EXPECT_TRUE(decided().as_expected);
}

TEST_F(Looks, AControlShowsThatTheGateExcusesItsBug) {
  disturb(0.01);
  later[Kind::candidate_repeated] = candidate;
  decided();
  const auto of_any_cell = asked;
  criteria.expectation = {.verdicts = {Verdict::mismatch}, .metric = "gradients", .step = 2};
  EXPECT_EQ(decided().pattern, Pattern::control_passed);
  EXPECT_EQ(asked, of_any_cell);
}

TEST_F(Looks, PinsClearNoDifferenceThatTheDrawsDidNotMake) {
  facts.random = {"train.py:16"};
  disturb(1);
  EXPECT_EQ(decided().verdict, Verdict::inconclusive) << "a rare draw can do as much";
  EXPECT_EQ(decided().pattern, Pattern::race);
  disturb(581);
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
  EXPECT_EQ(decided().pattern, Pattern::race);

  later[Kind::candidate_repeated] = candidate;
  EXPECT_EQ(decided().verdict, Verdict::pass) << "it comes every time, and pins take it away";
  later[Kind::candidate_repeated] = healthy;
  later[Kind::candidate_repeated].trace.ranks[0].facts.random_state = "another";
  EXPECT_EQ(decided().verdict, Verdict::pass) << "the draws have no seed";
}

TEST_F(Looks, OtherRowsExplainNothingBeforeThem) {
  for (gradgate::Run* run : {&reference, &nudged, &candidate}) {
    for (auto& [number, step] : run->trace.ranks[0].steps) step.own_indices = {fmt::format("{}", number)};
  }
  draw(3, {"x", "y"});  // The same indices, augmented otherwise.
  EXPECT_EQ(decided().verdict, Verdict::pass);
  disturb(581);
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
  EXPECT_FALSE(was_asked(Kind::pinned));
}

TEST_F(Looks, AFeatureThatIsOffIsNamed) {
  facts.capabilities.clear();
  facts.unfit_patches = {{"pins", "DataLoader.__iter__", "it is gone"}};
  EXPECT_EQ(decided().verdict, Verdict::pass);
  EXPECT_THAT(judgement.left_out, ElementsAre(About(Topic::unfit_feature, "pins", "DataLoader.__iter__")));

  draw(1, {"x", "y"});
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::inconclusive);
  EXPECT_THAT(cell.explanation,
              HasSubstr("`pins`, which is off since its patch of `DataLoader.__iter__` does not fit"));
  EXPECT_EQ(asked.size(), 1U);
}

TEST_F(Looks, AFirstLossOfZeroIsRoundOffThoughALaterStepIsWrong) {
  reference.trace.ranks[0].scalars["loss"][1] = nudged.trace.ranks[0].scalars["loss"][1] = 2e-8;
  losses()[1] = -4e-9;
  losses()[2] *= 1.3;
  scale_gradients(1.3, 2, 4);
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::mismatch);
  EXPECT_THAT(judgement.notes, Contains(About(Topic::loss_near_zero, 1)));
  EXPECT_THAT(cell.warnings, ::testing::IsEmpty());
}

TEST_F(Looks, AStepOfOneMicroBatchIsNamedAsSuch) {
  criteria.params["accumulation"] = 2;
  draw(1, {"a1"});
  candidate.trace.ranks[0].steps[1].passes = {1};
  EXPECT_THAT(decided().diagnosis.value().clues, Contains(Clue::steps_each_micro_batch));
  candidate.trace.ranks[0].steps[1].passes = {0, 0};
  EXPECT_THAT(decided().diagnosis.value().clues, Contains(Clue::size_follows_layout));
}

TEST_F(Looks, ALayoutThatNeverTookEffectDoesNotPass) {
  for (auto& [number, step] : candidate.trace.ranks[0].steps) step.passes = {2};
  EXPECT_EQ(decided().pattern, Pattern::layout_ignored);

  criteria.params = {{"world_size", 2}, {"zero", 1}};
  criteria.data_parallel = 2;
  reference.trace.ranks[0].facts.bytes = candidate.trace.ranks[0].facts.bytes = {{"optimizer", 800}};
  EXPECT_THAT(decided().explanation, HasSubstr("`zero` is 1 and every rank holds all of the optimizer's state"));
  candidate.trace.ranks[0].facts.bytes["optimizer"] = 400;
  EXPECT_EQ(decided().verdict, Verdict::pass);
}

TEST_F(Looks, SamplesThatAreOffAreNotAskedToRepeat) {
  nudged.trace.steps[1].samples = {{"other", 1}};
  criteria.thresholds["samples"].kind = Threshold::Kind::off;
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::pass);
  EXPECT_THAT(cell.explanation, HasSubstr("Left out: `samples`, which is off"));
}

}  // namespace gradgate::testing
