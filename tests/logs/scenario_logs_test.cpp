#include "samples.hpp"
#include "support/sandbox.hpp"

/// `subject.logs` and `reference.log`, with a shell script as the training.
namespace gradgate::testing {
namespace {

class ScenarioLogs : public ::testing::Test {
 protected:
  /// The verdicts on one process and on two. The script has the folder as $1, and `$loss` is wrong on two if `bug`.
  std::string verdicts(const std::string& script, const std::string& keys, bool bug = false) {
    sandbox.write("train.sh",
                  fmt::format("loss=2.5000\nif [ $WORLD_SIZE = {} ]; then loss=1.2500; fi\n{}\n", bug ? 2 : 0, script));
    sandbox.write(
        "gate.yaml",
        "version: 1\ngrid: {world_size: [1, 2]}\nsubject:\n  command: sh train.sh {out}\n  probe: false\n" + keys);
    const Finished finished = sandbox.run({"gradgate", "run", "gate.yaml"});
    output = finished.output;
    if (finished.status == 2) return "refused";
    const Json cells = sandbox.json("gradgate-out/report.json")["cells"];
    return cells[0]["verdict"].get<std::string>() + " " + cells[1]["verdict"].get<std::string>();
  }

  Sandbox sandbox;
  std::string output;
};

TEST_F(ScenarioLogs, EveryRankPrintsItsSteps) {
  const std::string script = R"(for step in 1 2 3; do echo "step $step loss $loss"; echo warning >&2; done)";
  EXPECT_EQ(verdicts(script, ""), "pass pass") << output;
  EXPECT_EQ(verdicts(script, "", true), "pass mismatch") << output;
}

TEST_F(ScenarioLogs, AFinalSummaryAloneDoesNotPass) {
  EXPECT_EQ(verdicts(R"(echo "{'train_runtime': 1.5, 'train_loss': $loss, 'epoch': 1.0}")", ""),
            "inconclusive inconclusive");
}

TEST_F(ScenarioLogs, AKnownLogInOutComesBeforeTheConsole) {
  const std::string script = R"(echo "step 1 loss 9.0000"; [ $RANK = 0 ] || exit 0; mkdir -p "$1/a/checkpoint-1"
echo "{\"log_history\": [{\"step\": 1, \"loss\": $loss}]}" > "$1/a/checkpoint-1/trainer_state.json")";
  EXPECT_EQ(verdicts(script, "", true), "pass mismatch") << output;
}

TEST_F(ScenarioLogs, APathWithAMetricsName) {
  const std::string script = R"([ $RANK != 0 ] || printf 'step;nll\n1;%s\n' $loss > "$1/mine.dat")";
  EXPECT_EQ(verdicts(script, "  logs: {path: '{out}/mine.dat', metrics: {loss: nll}}\n", true), "pass mismatch")
      << output;
  EXPECT_EQ(verdicts("true", "  logs: '{out}/mine.dat'\n"), "inconclusive inconclusive");
  EXPECT_THAT(output, HasSubstr("mine.dat"));
}

TEST_F(ScenarioLogs, APattern) {
  EXPECT_EQ(verdicts(R"(echo "<1> $loss")", R"(  logs: {pattern: '<(?P<step>\d+)> (?P<loss>\S+)'})", true),
            "pass mismatch")
      << output;
  EXPECT_NE(verdicts(R"(echo "<1> $loss")", R"(  logs: {pattern: '(?P<loss>'})"), "pass pass");
  EXPECT_THAT(output, HasSubstr("not a regular expression"));
}

TEST_F(ScenarioLogs, PastTheLimitOfALogItsPatternAndItsNamesSayWhatIsKept) {
  // So much follows the line that it is not in the end of the log, which is always kept.
  const auto buried = [](const std::string& line) {
    return fmt::format(R"sh(filler() {{ [ $RANK != 0 ] || yes "$(printf %9999s)" | head -c $1; }}
filler 34M; echo; echo "{}"; filler 100K)sh",
                       line);
  };
  const std::string pattern = R"(  logs: {pattern: '<(?P<step>\d+)> (?P<loss>\S+)'})";
  EXPECT_EQ(verdicts(buried("<1> $loss"), pattern, true), "pass mismatch") << output;
  EXPECT_EQ(verdicts(buried("update 1 nll $loss"), "  logs: {metrics: {loss: nll}}", true), "pass mismatch") << output;
}

TEST_F(ScenarioLogs, AnEvaluationOnTheConsoleJoinsAKnownLog) {
  const std::string script = R"([ $RANK = 0 ] || exit 0; printf 'step,loss\n1,3.5\n2,3.25\n' > "$1/metrics.csv"
echo "{'eval_loss': $loss}")";
  EXPECT_EQ(verdicts(script, "", true), "pass mismatch") << output;
}

TEST_F(ScenarioLogs, StoredReferencesWithStepsSmoothingAndABand) {
  const std::string script = R"(for step in 1 2 3 4; do echo "step $step loss $loss"; done)";
  sandbox.write("a.csv", "step,loss\n0,2.5100\n1,2.4900\n2,2.5100\n3,2.4900\n");
  sandbox.write("b.csv", "step,loss\n0,2.5200\n1,2.4800\n2,2.5200\n3,2.4800\n");
  sandbox.write("late.csv", "step,loss\n0,2.5000\n1,2.5000\n2,2.5000\n3,2.6000\n");
  EXPECT_EQ(verdicts(script, "reference: {log: late.csv}"), "mismatch mismatch") << output;
  EXPECT_EQ(verdicts(script, "reference: {log: late.csv, steps: '1:3'}", true), "pass mismatch") << output;
  EXPECT_EQ(verdicts(script, "reference: {log: a.csv, smooth: 2}", true), "pass mismatch") << output;
  EXPECT_EQ(verdicts(script, "reference: {log: [a.csv, b.csv]}", true), "pass mismatch") << output;
  sandbox.write("damaged.csv", "step,loss\n1,2.x\n2,2.5\n");
  EXPECT_EQ(verdicts(script, "reference: {log: damaged.csv}"), "refused") << output;
  EXPECT_THAT(output, HasSubstr("line 2"));
}

}  // namespace
}  // namespace gradgate::testing
