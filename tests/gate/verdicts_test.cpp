#include "support/toy_gate.hpp"

namespace gradgate::testing {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_F(ToyGate, AHealthyGridPassesAndAnUnsplitCellIsRunTwice) {
  scenario("healthy");
  ASSERT_EQ(run(), 0) << output;
  EXPECT_EQ(last_cell()["metrics"]["loss"]["steps"].size(), 5U);
  EXPECT_TRUE(fs::exists(sandbox.path() / "gradgate-out/runs/toy.world_size-1/logs/rank-0.log"));
  EXPECT_TRUE(fs::exists(sandbox.path() / "gradgate-out/runs/toy.world_size-2/logs/rank-1.log"));
  EXPECT_THAT(survivors(), IsEmpty());
}

TEST_F(ToyGate, OnlyAnAxisThatTheReferenceFollowsIsSaidNotToBeCompared) {
  sandbox.write("toy.yaml", R"(
subject: {command: [sh, -c, "echo step 1 loss 2.5000; echo step 2 loss 1.5000", "{size}", "{fused}"], probe: false}
grid: {size: [small, large], fused: [first, second]}
reference: {params: {fused: first}}
)");
  ASSERT_EQ(run(), 0) << output;
  const Json cells = sandbox.json("gradgate-out/report.json").at("cells");
  ASSERT_EQ(cells.size(), 4U);
  for (const Json& cell : cells) EXPECT_EQ(cell.at("coverage").at("followed"), Json::array({"size"})) << cell["id"];
}

TEST_F(ToyGate, AScaledLossFailsWithItsRatio) {
  scenario("half");
  EXPECT_EQ(run(), 1) << output;
  EXPECT_NEAR(last_cell()["first_divergence"]["ratio"].get<double>(), 0.5, 1e-6);
  EXPECT_THAT(output, HasSubstr("1/world_size"));
}

TEST_F(ToyGate, AControlPassesTheGateOnlyByFailing) {
  const std::string control = "expect: [{when: {world_size: 2}, verdict: mismatch}]";
  scenario("half", control);
  EXPECT_EQ(run(), 0) << output;
  scenario("healthy", control);
  EXPECT_EQ(run(), 1) << output;
}

TEST_F(ToyGate, ACommandThatLogsNothingDoesNotPass) {
  scenario("silent");
  EXPECT_EQ(run(), 3) << output;
  EXPECT_EQ(last_cell()["pattern"], "no_training");
}

TEST_F(ToyGate, AReferenceThatDiesEndsItsCandidatesAndNamesARemedy) {
  sandbox.write("toy.yaml", R"(
subject: {command: [sh, -c, "test {world_size} = 1 && python -c 'import absent'; test {world_size} != 1 && sleep 300"]}
grid: {world_size: [2, 3]}
stall_timeout: 200
)");
  EXPECT_EQ(run({"--jobs", "4"}), 3) << output;
  EXPECT_THAT(last_cell()["explanation"], HasSubstr("No module named 'absent'. Install what it imports"));
  EXPECT_LT(report()["seconds"], 200) << "the candidates ran until they stalled";
}

TEST_F(ToyGate, NanOnBothSidesDoesNotPass) {
  scenario("nan");
  EXPECT_EQ(run(), 3) << output;
  EXPECT_EQ(last_cell()["pattern"], "reference_nonfinite");
}

TEST_F(ToyGate, ARunThatStopsEarlyFails) {
  scenario("early");
  EXPECT_EQ(run(), 1) << output;
  EXPECT_EQ(last_cell()["pattern"], "steps");
}

TEST_F(ToyGate, RunsThatBothStopEarlyDoNotPass) {
  sandbox.write("toy.yaml", R"(
version: 1
subject: {command: "python toy.py healthy {micro_batch} {steps}", probe: false}
params: {global_batch: 12, steps: 10}
grid: {world_size: [2]}
)");
  EXPECT_EQ(run(), 3) << output;
  EXPECT_EQ(last_cell()["pattern"], "stopped_early");
}

TEST_F(ToyGate, AFilterThatSelectsNothingIsBadInput) {
  scenario("healthy");
  EXPECT_EQ(run({"--only", "world_size=3"}), 2) << output;
  EXPECT_EQ(run({"--only", "world_size=3", "--bisect"}), 125) << output;
}

TEST_F(ToyGate, AGridWhoseSplitsAreAllSkippedDoesNotPass) {
  scenario("healthy", "", "", "{world_size: [1, 5]}");
  EXPECT_EQ(run(), 3) << output;
  EXPECT_EQ(run({"--strict"}), 1) << output;
  EXPECT_EQ(run({"--bisect"}), 125) << output;
}

TEST_F(ToyGate, AnUnseededSubjectIsNoFalseAlarm) {
  scenario("unseeded");
  EXPECT_EQ(run(), 3) << output;
  for (const Json cells = report()["cells"]; const auto& cell : cells) EXPECT_EQ(cell["pattern"], "unrepeatable");
}

TEST_F(ToyGate, ABrokenLogPatternIsRefusedBeforeAnythingStarts) {
  scenario("healthy", "", ", logs: {pattern: '(?P<loss>'}");
  EXPECT_EQ(run(), 2) << output;
  EXPECT_FALSE(fs::exists(sandbox.path() / "gradgate-out"));
}

class Launchers : public ToyGate, public ::testing::WithParamInterface<const char*> {};

TEST_P(Launchers, ShowTheRankThatCrashedAndEndTheOthers) {
  scenario("crash", "", fmt::format(", launcher: {}", GetParam()), "{world_size: [2]}");
  EXPECT_EQ(run(), 1) << output;
  EXPECT_EQ(last_cell()["verdict"], "crash");
  EXPECT_THAT(last_cell()["explanation"], HasSubstr("rank 1 failed first (exit 1): ValueError: no such row"));
  EXPECT_THAT(survivors(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Each, Launchers, ::testing::Values("local", "torchrun", "mpirun"));

TEST_F(ToyGate, ACommandMayStartItsOwnRanksAfterASetup) {
  sandbox.write("toy.yaml", R"(
version: 1
subject:
  launcher: none
  probe: false
  setup: cp toy.py {shared}/copy.py
  files: {start.sh: "WORLD_SIZE={world_size} python \"$1/copy.py\" half {micro_batch}"}
  command: sh {out}/start.sh {shared}
params: {global_batch: 12}
grid: {world_size: [1, 3]}
expect: [{when: {world_size: 3}, verdict: mismatch, ratio: 0.333}]
)");
  EXPECT_EQ(run(), 0) << output;
}

TEST_F(ToyGate, CellsGetGpusOfTheirOwnOrAreSkipped) {
  sandbox.write("toy.yaml", R"(
version: 1
subject:
  command: [sh, -c, "echo gpus=${CUDA_VISIBLE_DEVICES}; python toy.py healthy {micro_batch}"]
  gpus_per_rank: 1
  probe: false
params: {global_batch: 12}
grid: {world_size: [2, 3]}
)");
  EXPECT_EQ(gate({"run", "toy.yaml"}, {{"CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b"}}), 0) << output;
  EXPECT_THAT(sandbox.read("gradgate-out/runs/toy.world_size-2/logs/rank-1.log"), HasSubstr("gpus=GPU-a,GPU-b"));
  EXPECT_EQ(last_cell()["explanation"], "needs 3 GPUs, and this machine has 2");
}

TEST_F(ToyGate, ADeadlineEndsItsCellAndTheGridGoesOn) {
  scenario("healthy", "stall_timeout: 1\ninclude: [{world_size: 2, mode: stall}, {world_size: 3}]");
  EXPECT_EQ(run({"--jobs", "1"}), 1) << output;
  EXPECT_EQ(report()["cells"][2]["pattern"], "stall");
  EXPECT_EQ(last_cell()["verdict"], "pass");
  EXPECT_THAT(survivors(), IsEmpty());
}

TEST_F(ToyGate, ASlowStartIsNoStallButMeetsTheTimeout) {
  scenario("slow_start", "stall_timeout: 0.5");
  EXPECT_EQ(run(), 0) << output;
  scenario("slow_start", "timeout: 2");
  EXPECT_EQ(run(), 1) << output;
  EXPECT_EQ(last_cell()["pattern"], "timeout");
}

TEST_F(ToyGate, AStoppedRankIsAStallThoughTheOtherSpins) {
  scenario("stopped", "stall_timeout: 0.5\ntimeout: 20", "", "{world_size: [2]}");
  EXPECT_EQ(run(), 1) << output;
  EXPECT_EQ(last_cell()["pattern"], "stall");
}

TEST_F(ToyGate, FailFastLeavesAReportMarkedIncomplete) {
  scenario("half", "", "", "{world_size: [2, 3, 4, 6], accumulation: [1, 2]}");
  EXPECT_EQ(run({"--fail-fast", "--jobs", "1"}), 1) << output;
  EXPECT_EQ(report()["complete"], false);
}

TEST_F(ToyGate, OutNeverLosesWhatGradgateDidNotWrite) {
  scenario("healthy");
  sandbox.write("gradgate-out/runs/mine/model.pt", "weights");
  sandbox.write("gradgate-out/runs/toy.world_size-2/notes.txt", "notes");
  EXPECT_EQ(run(), 0) << output;
  EXPECT_EQ(run(), 0) << output;
  EXPECT_EQ(sandbox.read("gradgate-out/runs/mine/model.pt"), "weights");
  EXPECT_EQ(sandbox.read("gradgate-out/runs/toy.world_size-2/notes.txt"), "notes");

  sandbox.write("paper/summary.md", "my summary");
  EXPECT_EQ(run({"--out", "paper"}), 2) << output;
  EXPECT_EQ(sandbox.read("paper/summary.md"), "my summary");
}

TEST_F(ToyGate, CheckSavesAScenarioThatRunsTheSame) {
  EXPECT_EQ(gate({"check", "--no-probe", "--set", "global_batch=12", "--save", "ci/gate.yaml", "--", "python", "toy.py",
                  "half", "{micro_batch}"}),
            1)
      << output;
  const Json first = last_cell();
  EXPECT_EQ(gate({"run", "ci/gate.yaml"}), 1) << output;
  EXPECT_EQ(last_cell()["id"], first["id"]);
  EXPECT_EQ(last_cell()["metrics"], first["metrics"]);
}

}  // namespace gradgate::testing
