#include <gmock/gmock.h>

#include "common/text.hpp"
#include "subjects.hpp"

namespace gradgate::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// The parameter is the launcher.
class Cluster : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string needed = GetParam() == "srun" ? "ip slurmctld slurmd srun munged" : "ip mpirun";
    for (const auto& program : split(needed, ' ')) {
      if (!find_program(program, "/", environment_variable("PATH") + ":/usr/sbin:/sbin")) {
        GTEST_SKIP() << program << " is not installed; apt.txt lists Debian's packages";
      }
    }
    if (const auto tried = box.run({"unshare", "--net", "--pid", "--fork", "--mount-proc", "true"});
        tried.status != 0) {
      GTEST_SKIP() << "making namespaces needs root: " << tried.output;
    }
    box.write("hosts", "# The gate runs on the second\n192.0.2.2 slots=2\nnode-a slots=2\n");
    write_ddp_script(box);
  }

  void write_scenario(const std::string& subject, const std::string& rest) const {
    box.write("gate.yaml", fmt::format("version: 1\nname: far\nsubject:\n  {}\n  launcher: {}\n{}{}", subject,
                                       GetParam(), GetParam() == "mpirun" ? "  hostfile: hosts\n" : "", rest));
  }

  /// Runs a shell line on the first of two nodes, and then lists what is left of any rank on either.
  [[nodiscard]] Finished on_cluster(const std::string& line) const {
    std::vector<std::string> command{"bash", source_path("tests/integration/clusters/two_nodes.sh")};
    if (GetParam() == "srun") command.emplace_back("--slurm");
    box.write("job.sh", line +
                            "\nstatus=$?\nsleep 1\ngrep -las -e '^gradgate-trainer' -e '^python' /proc/[0-9]*/comm > "
                            "left\nexit $status\n");
    command.insert(command.end(), {"sh", "job.sh"});
    auto finished = box.run(command);
    EXPECT_EQ(box.read("left"), "") << "ranks outlived the gate";
    return finished;
  }

  Sandbox box;
};

TEST_P(Cluster, TheBuiltInTrainerPassesAndItsFaultFails) {
  if (!has_trainer()) GTEST_SKIP() << "the built-in trainer is not built";
  write_scenario(
      "builtin: true",
      "params: {steps: 3, world_size: 4, zero: 2, loss: custom}\ngrid: {fault: [none, custom_loss_not_rescaled]}\n");
  const auto ran = on_cluster("gradgate run gate.yaml");
  ASSERT_EQ(ran.status, 1) << ran.output;
  const Json cells = box.json("gradgate-out/report.json")["cells"];
  EXPECT_EQ(cells[0]["verdict"], "pass") << ran.output;
  EXPECT_EQ(cells[0]["ranks"].size(), 4);
  ASSERT_EQ(cells[1]["verdict"], "mismatch") << ran.output;
  EXPECT_NEAR(cells[1]["first_divergence"]["ratio"].get<double>(), 0.25, 1e-4);
}

TEST_P(Cluster, APythonScriptPassesAndItsFaultFails) {
  write_scenario("command: python train.py --bug {bug}",
                 "params: {world_size: 4}\ngrid: {bug: [none, sum]}\n"
                 "reference: {params: {bug: none}}\n");
  const auto ran = on_cluster("gradgate run gate.yaml");
  ASSERT_EQ(ran.status, 1) << ran.output;
  const Json cells = box.json("gradgate-out/report.json")["cells"];
  ASSERT_EQ(cells[0]["verdict"], "pass") << ran.output;
  EXPECT_EQ(cells[0]["metrics"]["gradients"]["steps_compared"], 3);
  const auto log = [&](int rank) {
    return box.read("gradgate-out/" + cells[0]["ranks"][rank]["log"].get<std::string>());
  };
  EXPECT_THAT(log(0) + log(3), AllOf(HasSubstr("on node-a"), HasSubstr("on node-b")));
  ASSERT_EQ(cells[1]["verdict"], "mismatch") << ran.output;
  EXPECT_NEAR(cells[1]["first_divergence"]["ratio"].get<double>(), 4, 1e-4);
}

TEST_P(Cluster, ACrashAndAHangAreExplained) {
  write_scenario("command: python train.py --bug {bug}",
                 "params: {world_size: 4}\ngrid: {bug: [crash, hang]}\n"
                 "reference: {params: {bug: none}}\nstall_timeout: 3\n");
  const auto ran = on_cluster("gradgate run gate.yaml");
  ASSERT_EQ(ran.status, 1) << ran.output;
  const Json cells = box.json("gradgate-out/report.json")["cells"];
  EXPECT_EQ(cells[0]["verdict"], "crash");
  EXPECT_THAT(cells[0]["explanation"].get<std::string>(), AllOf(HasSubstr("rank 3"), HasSubstr("KeyError")));
  EXPECT_EQ(cells[1]["verdict"], "hang");
  EXPECT_THAT(cells[1]["explanation"].get<std::string>(), AllOf(HasSubstr("rank 3"), HasSubstr("broadcast")));
  for (const auto& rank : cells[1]["ranks"]) EXPECT_THAT(rank["stack"].get<std::string>(), HasSubstr("train.py"));
}

TEST_P(Cluster, RanksKnowTheirNodeHoweverTheyAreDealtOut) {
  box.write("place.sh", R"(echo $RANK:$GROUP_RANK/$GROUP_WORLD_SIZE:$LOCAL_RANK/$LOCAL_WORLD_SIZE >> places-$WORLD_SIZE
echo step 1 loss 1.5
)");
  write_scenario(fmt::format("command: sh place.sh\n  probe: false\n  writable: .\n  launcher_args: {}",
                             GetParam() == "srun" ? "[--distribution=cyclic]" : "[--map-by, node]"),
                 "grid: {world_size: [3]}\n");
  const auto ran = on_cluster("gradgate run gate.yaml");
  EXPECT_EQ(ran.status, 0) << ran.output;
  EXPECT_EQ(box.run({"sort", "places-3"}).output, "0:0/2:0/2\n1:1/2:0/1\n2:0/2:1/2\n");
}

INSTANTIATE_TEST_SUITE_P(Launchers, Cluster, ::testing::Values("mpirun", "srun"),
                         [](const auto& test) { return test.param; });

class SlurmScript : public Cluster {};

TEST_P(SlurmScript, RunsAJobArrayAsShards) {
  write_scenario("command: python train.py --bug {bug}", "params: {world_size: 4}\ngrid: {bug: [none, sum]}\n");
  const auto ran = on_cluster(
      fmt::format("GRADGATE_OUT=shards sbatch --wait --array=0-1 {} gate.yaml; echo \"sbatch: $?\"; cat *.log\n"
                  "gradgate merge shards/1 shards/2 --out merged",
                  shell_quote(source_path("ci/slurm/gradgate.sbatch").string())));
  EXPECT_EQ(ran.status, 1) << ran.output;
  EXPECT_THAT(ran.output, AllOf(HasSubstr("sbatch: 1"), HasSubstr("FAILED  1 failed, 1 passed")));
}

INSTANTIATE_TEST_SUITE_P(Launchers, SlurmScript, ::testing::Values("srun"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gradgate::testing
