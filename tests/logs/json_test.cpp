#include "samples.hpp"

namespace gradgate::testing {
namespace {

const std::string trainer_state = R"({"global_step": 5, "log_history": [
  {"epoch": 0.2, "grad_norm": 0.3926120698451996, "learning_rate": 0.001, "loss": 5.55, "step": 2},
  {"epoch": 0.2, "eval_loss": 5.4, "eval_runtime": 0.1, "step": 2},
  {"epoch": 0.4, "grad_norm": 0.39391806721687317, "learning_rate": 0.0009, "loss": 5.5454, "step": 4},
  {"epoch": 0.5, "step": 5, "train_loss": 5.06956, "train_runtime": 0.16}
], "max_steps": 5, "trial_name": null})";

TEST(TrainerState, KeepsTrainingEvaluationAndSummaryRowsApart) {
  const Log log = read_text(trainer_state);
  EXPECT_EQ(log.format, "trainer_state.json");
  EXPECT_EQ(shown(log), "2=5.55 4=5.5454");
  EXPECT_EQ(shown(log, "eval_loss"), "2=5.4");
  EXPECT_EQ(log.steps_run, 5);
}

TEST(TrainerState, LossIsAMeanButTheNormIsNot) {
  const Log log = read_text(trainer_state);
  EXPECT_EQ(point_of(log, 0).window, 2);
  EXPECT_EQ(point_of(log, 1, "grad_norm").window, 1);
}

TEST(TrainerState, DroppedZerosDoNotWidenTheRounding) {
  const Log log = read_text(trainer_state);
  EXPECT_NEAR(point_of(log, 0).rounding, 5e-5, 1e-9);
  EXPECT_EQ(point_of(log, 0, "grad_norm").rounding, 0);
  EXPECT_LT(point_of(log, 0, "learning_rate").rounding, 1e-6);
}

TEST(TrainerState, RevealsTheNanThatTheTrainerHides) {
  const Log log = read_text(R"({"log_history": [{"loss": 2.5, "grad_norm": Infinity, "step": 1},
                                               {"loss": 0.0, "grad_norm": NaN, "step": 2}]})");
  EXPECT_EQ(shown(log), "1=2.5 2=nan");
  EXPECT_EQ(shown(log, "grad_norm"), "1=inf 2=nan");
}

TEST(TrainerState, ASummaryAloneIsNoLoss) {
  EXPECT_THAT(read_text(R"({"log_history": [{"step": 9, "train_loss": 2.5, "train_runtime": 1}]})").series, IsEmpty());
}

TEST(TrainerState, CutOffIsReadUpToThere) {
  const Log log = read_text(trainer_state.substr(0, trainer_state.find("5.5454") + 4));
  EXPECT_EQ(shown(log), "2=5.55");
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("cut off")));
  EXPECT_EQ(log.steps_run, 5);
}

TEST(GoldenValues, QuotedNanIsNotLoggedButBareNanIs) {
  const Log log = read_text(R"({"lm loss": {"start_step": 1, "end_step": 15, "step_interval": 5,
    "values": {"1": "nan", "5": 10.5, "10": 9.12345, "15": NaN}},
    "num-zeros": {"start_step": 1, "end_step": 15, "step_interval": 5, "values": {"1": 3.0}}})");
  EXPECT_EQ(log.format, "Megatron golden values");
  EXPECT_EQ(shown(log), "5=10.5 10=9.12345 15=nan");
  EXPECT_NEAR(point_of(log, 0).rounding, 5e-6, 1e-10);
}

TEST(GoldenValues, KeysMayComeInAnyOrderBelowARemark) {
  EXPECT_EQ(shown(read_text("// copied\n```json\n"
                            R"({"lm loss": {"values": {"5": 2, "1": 3}, "step_interval": 5}})"
                            "\n```\n")),
            "1=3 5=2");
}

TEST(GoldenValues, OlderFilesHoldAList) {
  EXPECT_EQ(shown(read_text(R"({"lm loss": {"start_step": 0, "step_interval": 5, "values": [3.5, 2.5]}})")),
            "0=3.5 5=2.5");
}

TEST(JsonLines, TakesNestedNamesAndLeavesSettingsOut) {
  const Log log = read_text(R"({"training_iteration": 1, "train": {"loss": 2.5}, "config": {"lr": 0.1}, "done": false}

{"training_iteration": 2, "train": {"loss": "NaN"}, "config": {"lr": 0.1}, "tags": ["a", {"b": 1}]})");
  EXPECT_EQ(shown(log), "1=2.5 2=nan");
  EXPECT_EQ(shown(log, "learning_rate"), "none");
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST(JsonLines, AListOfRowsIsReadToo) {
  EXPECT_EQ(shown(read_text(R"([{"Step": 1, "train\/loss": 2.5}, {"Step": 2, "train\u002floss": 2}])")), "1=2.5 2=2");
}

TEST(JsonLines, DamageNamesItsLine) {
  EXPECT_THAT(refusal("{\"step\": 1, \"loss\": 2}\n{\"step\": 2, \"lo\n{\"step\": 3, \"loss\": 1}\n"),
              HasSubstr("log, line 2"));
  EXPECT_THAT(refusal("{\"step\": 1, \"loss\": 2}\n{\"step\": 2, \"loss\": 1.2.3}\n"),
              AllOf(HasSubstr("line 2"), HasSubstr("1.2.3")));
  EXPECT_THAT(refusal("{\"step\": 1, \"loss\": \"high\"}"), HasSubstr("not a number"));
  EXPECT_THAT(refusal("{\"step\": 1.5, \"loss\": 2}"), HasSubstr("whole number"));
  EXPECT_THAT(refusal("{\"step\": 1, \"loss\": 2}\n{\"loss\": 1}\n"), HasSubstr("line 2: this row has no step"));
}

TEST(JsonLines, LimitsAreRefused) {
  EXPECT_THAT(refusal("{\"a\": " + std::string(100000, '[')), HasSubstr("limit of 64 levels"));
  EXPECT_THAT(refusal(std::string(100000, '[')), HasSubstr("line 1"));
  EXPECT_THAT(refusal("{\"a\": \"" + std::string(2 << 20, 'x')), HasSubstr("limit of 1 MiB"));
}

TEST(Rounding, SignificantDigitsFollowTheMagnitude) {
  const Log log = read_text(R"([{"loss": 12.34}, {"loss": 5.55}, {"loss": 0.5986}])");
  EXPECT_NEAR(point_of(log, 0).rounding, 5e-3, 1e-7);
  EXPECT_NEAR(point_of(log, 1).rounding, 5e-4, 1e-8);
  EXPECT_NEAR(point_of(log, 2).rounding, 5e-5, 1e-9);
}

TEST(Rounding, AShortLearningRateIsExactUnlessPadded) {
  EXPECT_LT(point_of(read_text("step 1 loss 2.51 lr 0.001\n"), 0, "learning_rate").rounding, 1e-6);
  EXPECT_NEAR(point_of(read_text("step 1 loss 2.51 lr 0.0010\n"), 0, "learning_rate").rounding, 5e-5, 1e-9);
}

}  // namespace
}  // namespace gradgate::testing
