#include "samples.hpp"
#include "support/sandbox.hpp"

namespace gradgate::testing {
namespace {

Log printed(const std::string& text, const LogOptions& options = {}) {
  const Sandbox sandbox;
  return read_console(sandbox.write("out.log", text), options);
}

std::string dictionary(double loss, double epoch) {
  return fmt::format("{{'loss': {}, 'grad_norm': 0.5, 'learning_rate': 0.001, 'epoch': {}}}\n", loss, epoch);
}

std::string summary(int steps, double epoch) {
  return fmt::format("{{'train_runtime': 2.0, 'train_steps_per_second': {}, 'train_loss': 9.9, 'epoch': {}}}\n",
                     steps / 2.0, epoch);
}

TEST(Console, ReadsTheUsualWaysToPrintAStep) {
  for (const char* line : {
           "step 3 loss 1.23",
           "Step 3/100: Loss=1.23, lr=1e-4",
           "iter 3: loss 1.23, time 20.5ms, mfu 3.1%",
           "2026-01-01 10:00:00,123 - root - INFO - \x1B[31mstep:  3  \x1B[32mloss:  1.23  \x1B[39mtps: 1,234  mfu: "
           "3.10%",
           "[rank0]: epoch 1 | global_step 3 | train/loss 1.23 | val_loss 4.5",
           "INFO loss: 1.23 at step 3.",
           "step=3,loss=1.23",
           "step 3 loss 1,23",
           "step 3 loss tensor(1.2300, grad_fn=<NllLossBackward0>)",
           "step 3 aux loss 0.1 loss scale: 1024 loss 1.23",
           R"(log: {"step": 3, "loss": 1.23})",
           "{'step': 3, 'loss': 1.23}",
           " 20%|██  | 2/10 [00:01<00:04, 1.9it/s, step=2, loss=7]\r 30%|███ | 3/10 [00:01<00:04]step 3 loss 1.23",
           "[train] step 3 loss 1.23",
           "step 3 avg loss 1.23",
       }) {
    EXPECT_EQ(shown(read_text(fmt::format("starting, max steps 100\n{}\nfinal loss 0.5\n", line))), "3=1.23") << line;
  }
}

TEST(Console, APlaceInTheSourceIsNoResult) {
  for (const char* line : {
           "/site-packages/lib/evaluation/loss.py:31: UserWarning: this option is deprecated",
           "<string>:31: FutureWarning: an eval loss 0.5 is assumed",
           "[W1230 10:00:00.1 eval_loss.cpp:57] the kernel is slow",
           "[rank0]:[W1230 10:00:00.1 socket.cpp:207] [c10d] The hostname cannot be retrieved. err=-3",
           "[WARNING|val_accuracy.py:31] no labels",
           "10:00:00 | INFO | lib.metrics:eval_loss:31 - begins",
       }) {
    const Log log = printed(fmt::format("step 1 loss 2.5\n{}\n[train.py:12] step 2 loss 2\n", line));
    EXPECT_EQ(shown(log), "1=2.5 2=2") << line;
    EXPECT_EQ(log.series.size(), 1U) << line;
  }
}

TEST(Console, ALossThatNamesBothStagesIsTheTrainings) {
  const Log log = printed("step 1 | Train/Val Loss: 2.50\nstep 2 | Train/Val Loss: 2.00\n");
  EXPECT_EQ(shown(log), "1=2.5 2=2");
  EXPECT_EQ(log.series.size(), 1U);
}

TEST(Console, EvaluationLinesAreNotTheLoss) {
  const Log log = printed("step 1 loss 2.5\nvalidate step: 1 loss: 3.5\nstep 2 loss 2\n[eval] step 2 loss 3\n");
  EXPECT_EQ(shown(log), "1=2.5 2=2");
  EXPECT_EQ(shown(log, "eval_loss"), "1=3.5 2=3");
}

TEST(Console, MegatronsLossIsAMeanOverItsInterval) {
  std::string text;
  for (const int step : {10, 20}) {
    text += fmt::format(
        " [2026-01-01 00:00:01] iteration {:8}/     100 | consumed samples: 64 | elapsed time per iteration "
        "(ms): 15.2 | learning rate: 6.000000E-07 | lm loss: 1.183278E+01 | sop loss: 2.7E-01 | loss scale: 1.0 "
        "| grad norm: 4.130 | number of skipped iterations:   0 | number of nan iterations:   0 |\n",
        step);
  }
  const Log log =
      read_text(text + " validation loss at iteration 20 | lm loss value: 2.674135E+00 | lm loss PPL: 1.4E+01 |\n");
  EXPECT_EQ(shown(log), "10=11.83278 20=11.83278");
  EXPECT_EQ(shown(log, "eval_loss"), "20=2.674135");
  EXPECT_EQ(point_of(log, 0).window, 10);
  EXPECT_NEAR(point_of(log, 0).rounding, 5e-6, 1e-10);
  EXPECT_NEAR(point_of(log, 0, "grad_norm").rounding, 5e-4, 1e-8);
}

TEST(Console, RanksThatPrintTheSameLineCountOnce) {
  const Log log =
      printed("step 1 loss 2.5step 1 loss 2.5\n\nstep 2 loss 2.25\nstep 3 loss 2\nstep 2 loss 2.25\nstep 3 loss 2\n");
  EXPECT_EQ(shown(log), "1=2.5 2=2.25 3=2");
  EXPECT_THAT(log.warnings, IsEmpty());
}

TEST(Console, RanksWithTheirOwnLossAreAveragedWithAWarning) {
  const Log log = printed("rank 1 step 1 loss 3\nrank 1 step 2 loss nan\nrank 0 step 1 loss 2\nrank 0 step 2 loss 1\n");
  EXPECT_EQ(shown(log), "1=2.5 2=nan");
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("several ranks")));
}

TEST(Console, AFinalSummaryAloneIsNoLog) {
  EXPECT_THAT(printed(summary(10, 1)).series, IsEmpty());
  EXPECT_THAT(printed("final loss 1.25\nloss: 1.25\ndone after step 10, final loss 1.25\n").series, IsEmpty());
}

TEST(Console, TakesAnyBytesAndLineLength) {
  const std::string text = std::string("\0\xFF junk\n", 8) + std::string(3 << 20, 'x') + "\nstep 1 loss 2.5\n";
  EXPECT_EQ(shown(printed(text)), "1=2.5");
}

TEST(Console, ADamagedValueIsRefusedInAStoredLogAndAHoleInALiveOne) {
  const std::string text = "step 1 loss 2.5\nstep 2 loss 2.x5\nstep 3 loss 2\n";
  EXPECT_THAT(refusal(text), HasSubstr("line 2: `loss` is `2.x5`"));
  EXPECT_EQ(shown(printed(text)), "1=2.5 3=2");
  EXPECT_THAT(printed(text).warnings, ElementsAre(HasSubstr("line 2")));
}

TEST(Console, ACutOffLastLineIsLeftOut) {
  for (const char* end : {"step 3 loss 2.1", "step 3 lo", "step 3 loss 2.1000 grad_norm 0.1"}) {
    const Log log =
        read_text(std::string("step 1 loss 2.5000 grad_norm 0.500\nstep 2 loss 2.2500 grad_norm 0.250\n") + end);
    EXPECT_EQ(shown(log), "1=2.5 2=2.25") << end;
    EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("cut off"))) << end;
  }
}

TEST(TrainerConsole, QuotedValuesHaveFourDigits) {
  const Log log = printed("{'loss': '5.55', 'grad_norm': '0.5', 'learning_rate': '0.001', 'epoch': '0.5'}\n");
  EXPECT_NEAR(point_of(log, 0).rounding, 5e-4, 1e-8);
  EXPECT_NEAR(point_of(log, 0, "grad_norm").rounding, 5e-5, 1e-9);
  EXPECT_TRUE(log.counts_lines);
}

TEST(TrainerConsole, TheSummaryTellsTheInterval) {
  const Log log = printed(dictionary(3, 0.25) + dictionary(2, 0.5) + "{'eval_loss': 2.5, 'epoch': 0.5}\n" +
                          dictionary(1, 0.75) + summary(17, 0.85));
  EXPECT_EQ(shown(log), "5=3 10=2 15=1");
  EXPECT_EQ(shown(log, "eval_loss"), "10=2.5");
  EXPECT_EQ(point_of(log, 2).window, 5);
  EXPECT_FALSE(log.counts_lines);
}

TEST(TrainerConsole, EpochsTellAFirstStepAndAResume) {
  EXPECT_EQ(shown(printed(dictionary(4, 0.0625) + dictionary(3, 0.25) + dictionary(2, 0.5) + summary(8, 0.5))),
            "1=4 4=3 8=2");
  EXPECT_EQ(shown(printed(dictionary(4, 0.375) + dictionary(3, 0.4375) + dictionary(2, 0.5) + summary(8, 0.5))),
            "6=4 7=3 8=2");
}

TEST(TrainerConsole, EveryNodePrintsTheSameLine) {
  EXPECT_EQ(shown(printed(dictionary(3, 0.25) + dictionary(3, 0.25) + dictionary(2, 0.5) + dictionary(2, 0.5))),
            "1=3 2=2");
}

TEST(Pattern, TakesPythonsNamedGroups) {
  const LogOptions options{.pattern = R"(@(?P<step>\d+) nll (?P<loss>\S+)(?: \|g\| (?<grad_norm>\S+))?)"};
  const Log log = printed("@1 nll 2.5 |g| 0.5\nstep 9 loss 9\n\x1B[1m@2 nll nan\n", options);
  EXPECT_EQ(shown(log), "1=2.5 2=nan");
  EXPECT_EQ(shown(log, "grad_norm"), "1=0.5");
  EXPECT_EQ(shown(printed("L 3\nL 2\n", {.pattern = R"(L (?P<loss>\S+))"})), "1=3 2=2");
}

TEST(Pattern, BadOnesAreRefusedWithTheFix) {
  EXPECT_THAT(refusal("x\n", {.pattern = "(?P<loss>"}), HasSubstr("not a regular expression"));
  EXPECT_THAT(refusal("x\n", {.pattern = R"(loss (\S+))"}), HasSubstr("(?P<loss>"));
  EXPECT_THAT(refusal("loss high\n", {.pattern = R"(loss (?P<loss>\S+))"}), HasSubstr("line 1"));
  EXPECT_THAT(refusal(std::string(200, 'a') + "\n", {.pattern = "(?P<loss>(a+)+)b"}), HasSubstr("backtracks"));
}

}  // namespace
}  // namespace gradgate::testing
