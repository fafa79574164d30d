#include <deque>

#include "background_gate.hpp"
#include "launch/machine.hpp"

namespace gradgate::testing {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Surroundings : public ToyGate {
 protected:
  /// Runs a script in new user, mount and network namespaces, where it may mount and has loopback alone.
  Finished isolated(const std::string& script) { return sandbox.run({"unshare", "-rmn", "sh", "-ec", script}); }
};

TEST_F(Surroundings, AGigabyteOfBytesThatAreNotTextKeepsTheVerdictAndASmallLog) {
  scenario("flood");
  EXPECT_EQ(run(), 0) << output;
  EXPECT_EQ(last_cell()["metrics"]["loss"]["steps"].size(), 5U);
  EXPECT_LT(fs::file_size(sandbox.path() / "gradgate-out/runs/toy.world_size-2/logs/rank-0.log"), 40U << 20U);
}

TEST_F(Surroundings, ASubjectThatReadsStandardInputGetsNone) {
  scenario("input");
  for (const char* start : {"", "--cold"}) {
    EXPECT_EQ(sandbox.run({"sh", "-c", fmt::format("yes | gradgate run toy.yaml {}", start)}).status, 0);
  }
}

TEST_F(Surroundings, AChildThatDetachesEndsWithItsCell) {
  scenario("detach");
  EXPECT_EQ(run(), 0) << output;
  EXPECT_EQ(run({"--cold"}), 0) << output;
  EXPECT_THAT(survivors(), IsEmpty());
}

TEST_F(Surroundings, AFolderThatCannotBeWrittenIsBadInput) {
  scenario("healthy");
  EXPECT_EQ(run({"--out", "toy.py/out"}), 2);
  EXPECT_THAT(output, HasSubstr("cannot write to toy.py/out"));
}

TEST_F(Surroundings, AFullDiskIsSaidAndNeverJudged) {
  if (isolated("mkdir probe; mount -t tmpfs none probe").status != 0)
    GTEST_SKIP() << "cannot mount in a user namespace";
  scenario("flood");
  const Finished full = isolated(
      "ip link set lo up || true; mkdir small; mount -t tmpfs -o size=16m none small; gradgate run toy.yaml --out "
      "small");
  EXPECT_GE(full.status, 2) << full.output;
  EXPECT_THAT(full.output, HasSubstr("No space left"));
  EXPECT_THAT(full.output, ::testing::Not(HasSubstr("mismatch")));
}

TEST_F(Surroundings, ADiskTooSmallForTheDashboardStillGivesTheTable) {
  if (isolated("mkdir probe; mount -t tmpfs none probe").status != 0)
    GTEST_SKIP() << "cannot mount in a user namespace";
  scenario("healthy");
  const Finished full = isolated(
      "ip link set lo up || true; mkdir small; mount -t tmpfs -o size=1m none small; gradgate run toy.yaml --out "
      "small");
  EXPECT_EQ(full.status, 3) << full.output;
  EXPECT_THAT(full.output, ::testing::AllOf(HasSubstr("2 passed"), HasSubstr("Missing from small: report.html\n"),
                                            ::testing::Not(HasSubstr("Report: "))));
}

TEST_F(Surroundings, PortsThatAreTakenAreNotHandedOut) {
  if (isolated("ip link set lo up").status != 0) GTEST_SKIP() << "cannot make a network namespace, or `ip` is missing";
  scenario("port", "", "", "{world_size: [1, 2, 3], accumulation: [1, 2]}");
  sandbox.write("crowd.py", R"(
import resource, socket, subprocess, sys
limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
taken = [socket.create_server(("127.0.0.1", port)) for port in range(15000, 15000 + min(12000, limit - 100))]
sys.exit(subprocess.call(["gradgate", "run", "toy.yaml", "--jobs", "4"]))
)");
  const Finished crowded = isolated("ip link set lo up; python crowd.py");
  EXPECT_EQ(crowded.status, 0) << crowded.output;
}

TEST_F(Surroundings, FourGatesOnALoadedMachineRaiseNoFalseHang) {
  scenario("compute", "stall_timeout: 0.5", "", "{world_size: [2]}");
  std::vector<std::jthread> load(usable_cores());
  for (auto& thread : load) {
    thread = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  std::deque<BackgroundGate> gates;
  for (int number = 0; number < 4; ++number) gates.emplace_back(sandbox, fmt::format("out{}", number));
  for (auto& gate : gates) EXPECT_EQ(gate.wait(), 0) << gate.output();
}

TEST_F(Surroundings, AResultDependsOnNeitherOrderNorJobsNorWarmth) {
  if (!has_trainer()) GTEST_SKIP() << "the built-in trainer is not built";
  std::vector<std::string> cells{"{zero: 0, accumulation: 2}", "{zero: 3, dropout: 0.1}", "{zero: 1, precision: bf16}",
                                 "{zero: 2, fault: shard_local_grad_norm}"};
  const auto results = [&](const std::vector<std::string>& flags) {
    sandbox.write(
        "toy.yaml",
        fmt::format("version: 1\nsubject: builtin\nparams: {{world_size: 2, steps: 3}}\ninclude: [{}, {}, {}, {}]\n",
                    cells[0], cells[1], cells[2], cells[3]));
    EXPECT_EQ(run(flags), 1) << output;
    std::map<nlohmann::json, Json> by_params;
    for (const Json all = report()["cells"]; const auto& cell : all) {
      by_params[nlohmann::json::parse(dump_json(cell["params"]))] = {cell["verdict"], cell["metrics"]};
    }
    return by_params;
  };
  const auto first = results({"--jobs", "1"});
  EXPECT_EQ(first.size(), 4U);
  std::ranges::reverse(cells);
  EXPECT_TRUE(results({"--jobs", "3"}) == first);
  std::ranges::shuffle(cells, std::mt19937(::testing::UnitTest::GetInstance()->random_seed()));
  EXPECT_TRUE(results({"--cold"}) == first);
}

}  // namespace gradgate::testing
