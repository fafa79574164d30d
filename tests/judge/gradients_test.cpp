#include "judge/roundoff/scatter.hpp"
#include "runs.hpp"

namespace gradgate::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using Kind = Look::Kind;

void change_gradient(Run& run, const std::string& name, const std::function<void(Tensor&, int)>& change) {
  for (int step = 1; step <= 4; ++step) change(run.trace.steps[step].gradients[name], step);
}

void scale_gradient(Run& run, const std::string& name, double factor) {
  change_gradient(run, name, [&](Tensor& tensor, int) { add(tensor, tensor, factor - 1); });
}

Run bf16_run(unsigned seed, double noise) {
  Run run = made_up_run(seed, noise);
  Facts& facts = run.trace.ranks[0].facts;
  facts.precision = Precision::bf16;
  facts.device = "cpu";
  facts.capabilities = {"lock_step"};
  return run;
}

/// A run whose weights were set to those of `reference` after each step.
Run following(const Run& reference, Run run) {
  run.trace.ranks[0].facts.lock_step = 3;
  for (int step = 1; step <= 4; ++step) {
    for (auto& [name, weight] : run.trace.steps[step].parameters) {
      weight = reference.trace.steps.at(step - 1).parameters.at(name);
      add(weight, run.trace.steps[step].gradients[name], -0.01);
    }
  }
  return run;
}

}  // namespace

TEST_F(Comparison, ASmallGradientIsJudgedByItsOwnSize) {
  for (auto* run : {&reference, &nudged, &candidate}) scale_gradient(*run, "norm.weight", 1e-9);
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  scale_gradient(candidate, "norm.weight", 0.5);
  const CellReport cell = verdict();
  EXPECT_EQ(cell.verdict, Verdict::mismatch);
  EXPECT_THAT(cell.explanation, HasSubstr("`norm.weight` is wrong: it is"));
  criteria.thresholds["gradients"] = {Threshold::Kind::fixed, 1e-4};
  EXPECT_EQ(verdict().verdict, Verdict::mismatch);
}

TEST_F(Comparison, AGradientThatIsOnlyRoundOffIsNamedAsLeftOut) {
  unsigned seed = 500;
  for (auto* run : {&reference, &nudged, &candidate})
    change_gradient(*run, "norm.weight", [&](Tensor& tensor, int) { tensor = random_tensor(++seed, 1e-9); });
  const CellReport cell = verdict();
  EXPECT_EQ(cell.verdict, Verdict::pass);
  EXPECT_THAT(cell.coverage.left_out, Contains(HasSubstr("`norm.weight`")));
}

TEST_F(Comparison, AThresholdThatWouldPassHalfOfOneTensorIsInconclusive) {
  change_gradient(nudged, "up.weight",
                  [](Tensor& tensor, int step) { add(tensor, random_tensor(900 + step, 0.022), 1); });
  const CellReport cell = verdict();
  EXPECT_EQ(cell.verdict, Verdict::inconclusive);
  EXPECT_THAT(cell.explanation, HasSubstr("`up.weight`"));
}

TEST_F(Comparison, AnErrorOfTheStatedSizeIsCaughtInTheTensorWithTheWidestThreshold) {
  change_gradient(nudged, "up.weight",
                  [](Tensor& tensor, int step) { add(tensor, random_tensor(900 + step, 1e-3), 1); });
  const double stated = verdict().coverage.gradient_error.value();
  const gradgate::Run healthy = candidate;
  for (const auto& [share, expected] : {std::pair(1.01, Verdict::mismatch), std::pair(0.6, Verdict::pass)}) {
    candidate = healthy;
    double squares = 0;
    for (const auto& [name, tensor] : reference.trace.steps[4].gradients) squares += tensor.norm * tensor.norm;
    const Tensor error = random_tensor(77, 1);
    add(candidate.trace.steps[4].gradients["up.weight"], error, share * stated * std::sqrt(squares) / error.norm);
    EXPECT_EQ(verdict().verdict, expected) << share;
  }
}

TEST_F(Comparison, AShardThatHasNoGradientAtOneStepCountsAsZero) {
  Tensor& gradient = candidate.trace.steps[3].gradients["up.weight"];
  add(gradient, random_tensor(77, 0.5), 1);
  gradient.whole = false;
  const CellReport cell = verdict();
  EXPECT_EQ(cell.verdict, Verdict::mismatch);
  EXPECT_EQ(cell.first_divergence.value().metric, "gradients");
  EXPECT_EQ(cell.first_divergence.value().step, 3);

  // With right updates and no whole gradient at any step, it is the probe that missed a part.
  change_gradient(candidate, "up.weight", [](Tensor& tensor, int) { tensor.whole = false; });
  EXPECT_EQ(verdict().pattern, Pattern::partial_tensor);
}

/// A bf16 training whose free run drifts by 5%, and whose steps have 0.3% of noise.
class LockStep : public ::testing::Test {
 protected:
  LockStep() { reference.trace.ranks[0].facts.lock_step = 3; }

  CellReport decided() {
    const auto calibration = calibrate(reference, bf16_run(2, 0.05));
    const auto scatter = measure_scatter(reference, following(reference, bf16_run(5, 0.0045)));
    asked.clear();
    const auto runs = [&](const Look& look) {
      asked.push_back(look.kind);
      const bool second = look.kind == Kind::perturbed;
      Evidence evidence{{&reference}, &free};
      if (!look.steering.lock_step) return evidence;
      evidence.candidate = second ? &locked_again : &locked;
      evidence.lock_step = {.other_forward = &scatter.value()};
      return evidence;
    };
    Inquiry inquiry(criteria, runs, [&](const Evidence&) { return &calibration.value(); });
    return report_cell(decide(inquiry), criteria);
  }

  gradgate::Run reference = bf16_run(1, 0);
  gradgate::Run free = bf16_run(3, 0.003);
  gradgate::Run locked = following(reference, bf16_run(4, 0.003));
  gradgate::Run locked_again = following(reference, bf16_run(6, 0.003));
  Criteria criteria{.both_probed = true, .can_rerun = true};
  std::vector<Kind> asked;
};

TEST_F(LockStep, AWideThresholdGetsASharpLookUnlessThatIsOff) {
  const CellReport sharp = decided();
  EXPECT_EQ(sharp.verdict, Verdict::pass);
  EXPECT_EQ(asked, (std::vector{Kind::as_written, Kind::lock_step}));
  EXPECT_LT(sharp.coverage.gradient_error.value(), 0.025);
  EXPECT_LT(sharp.coverage.scale_error.value(), 0.015);

  criteria.lock_step = LockStepChoice::off;
  EXPECT_GT(decided().coverage.gradient_error.value(), 0.15);
  EXPECT_EQ(asked.size(), 1U);
}

TEST_F(LockStep, AStretchIsCaughtWhereATurnOfTheSameSizePasses) {
  const gradgate::Run healthy = locked;
  scale_gradient(locked, "up.weight", 1.013);
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
  locked = healthy;
  change_gradient(locked, "up.weight",
                  [](Tensor& tensor, int step) { add(tensor, random_tensor(900 + step, 0.012), 1); });
  EXPECT_EQ(decided().verdict, Verdict::pass);
  EXPECT_EQ(asked.size(), 2U);
}

TEST_F(LockStep, ManyMicroBatchesThatAreSummedInBf16MayAddMoreRoundOff) {
  for (auto* run : {&locked, &locked_again}) {
    change_gradient(*run, "up.weight",
                    [](Tensor& tensor, int step) { add(tensor, random_tensor(900 + step, 0.022), 1); });
    for (auto& [number, step] : run->trace.ranks[0].steps) step.passes.assign(128, 1);
  }
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
  change_gradient(locked, "up.weight", [](Tensor& tensor, int) { tensor.dtype = Precision::bf16; });
  EXPECT_EQ(decided().verdict, Verdict::pass);
}

TEST_F(LockStep, TheNudgeMovesWeightsThatFitSixteenBitsExactly) {
  // In bf16 the number after 1.75 lies 2^-7 above it.
  EXPECT_GT(1.75 * lock_step_nudge(reference.trace), 0x1p-7 / 2);
}

TEST_F(LockStep, ADifferenceThatRandomDrawsMayExplainIsPinnedAndNeverPasses) {
  scale_gradient(locked, "up.weight", 1.03);
  for (auto* run : {&reference, &free, &locked}) {
    Facts& facts = run->trace.ranks[0].facts;
    facts.dropout = {"drop"};
    facts.capabilities.insert("pins");
    facts.pinned = {"noise"};
  }
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
  EXPECT_EQ(std::ranges::count(asked, Kind::lock_step), 2);
  criteria.pin.automatic = false;
  EXPECT_EQ(decided().verdict, Verdict::inconclusive);
}

TEST_F(LockStep, InFp32HalfAPercentOfOneAdaptiveUpdateShows) {
  for (auto* run : {&reference, &free}) {
    run->trace.ranks[0].facts.precision = Precision::fp32;
    run->trace.ranks[0].facts.optimizer = "adaptive";
  }
  locked = following(reference, reference);
  const auto calibration = calibrate(reference, following(reference, made_up_run(2)));
  const auto scatter = measure_scatter(reference, following(reference, made_up_run(5)));
  const Evidence evidence{.references = {&reference},
                          .candidate = &locked,
                          .calibration = &calibration.value(),
                          .lock_step = LockStepEvidence{.other_forward = &scatter.value()}};
  EXPECT_EQ(judge(evidence, criteria).verdict(), Verdict::pass);
  add(locked.trace.steps[2].parameters["up.weight"], reference.trace.steps[2].gradients["up.weight"], -0.01 * 0.005);
  EXPECT_EQ(judge(evidence, criteria).metrics.at("parameters").first_bad_step, 2);
}

TEST_F(LockStep, EachUpdateIsJudgedBeforeItIsOverwritten) {
  for (auto* run : {&locked, &locked_again})
    add(run->trace.steps[3].parameters["up.weight"], reference.trace.steps[3].gradients["up.weight"], -0.01 * 0.04);
  const CellReport cell = decided();
  ASSERT_EQ(cell.verdict, Verdict::mismatch);
  EXPECT_EQ(cell.first_divergence.value().metric, "parameters");
  EXPECT_EQ(cell.first_divergence.value().step, 3);
}

TEST_F(LockStep, AnErrorIsAFlippedSignOnlyIfOtherWeightsDoNotHaveIt) {
  add(locked.trace.steps[2].gradients["up.weight"], random_tensor(77, 0.1), 1);
  add(locked_again.trace.steps[2].gradients["up.weight"], random_tensor(78, 0.1), 1);
  const CellReport flipped = decided();
  EXPECT_EQ(flipped.verdict, Verdict::pass);
  EXPECT_THAT(flipped.warnings, Contains(HasSubstr("flipped a sign")));
  add(locked_again.trace.steps[2].gradients["up.weight"], random_tensor(77, 0.1), 1);
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
}

TEST_F(LockStep, ItCannotClearAStaleCopyOfTheWeights) {
  for (int step = 2; step <= 4; ++step) add(free.trace.steps[step].gradients["up.weight"], random_tensor(77, 0.35), 1);
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::mismatch);
  EXPECT_THAT(cell.explanation, HasSubstr("a copy of the weights"));
}

TEST_F(LockStep, WeightsThatDoNotFitAreSaidSoAndTheFirstStepIsStillSharp) {
  for (auto* run : {&reference, &locked}) run->trace.ranks[0].facts.lock_step = 0;
  const CellReport cell = decided();
  EXPECT_EQ(cell.verdict, Verdict::pass);
  EXPECT_THAT(cell.warnings, Contains(HasSubstr("covers 1 of 4 steps, because the reference's weights are too large")));
  EXPECT_GT(cell.coverage.gradient_error.value(), 0.15);
  for (const char* name : {"embed.weight", "norm.weight", "up.weight", "down.weight"})
    scale_gradient(locked, name, 1.02);
  EXPECT_EQ(decided().verdict, Verdict::mismatch);
}

}  // namespace gradgate::testing
