#include "common/text.hpp"
#include "trainer_test.hpp"

namespace gradgate::testing {
namespace {

/// The scenario without its `expect` key and the indented lines under it.
std::string without_expectations(const std::string& scenario) {
  std::string kept;
  bool inside = false;
  for (const std::string& line : split(scenario, '\n')) {
    inside = line == "expect:" || (inside && line.starts_with(' '));
    if (!inside) kept += line + '\n';
  }
  return kept;
}

class Regression : public TrainerTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(Regression, PassesWithItsExpectationsAndFailsWithout) {
  const fs::path scenario = source_path("scenarios/regressions/" + GetParam() + ".yaml");
  const Finished expected = sandbox.run({"gradgate", "run", scenario, "--out", "expected"});
  ASSERT_EQ(expected.status, 0) << expected.output;

  // One control is enough to show that it is `expect` that let the run pass.
  const Json cells = sandbox.json("expected/report.json")["cells"];
  const auto control = std::ranges::find_if(cells, [](const Json& cell) { return cell["verdict"] == "mismatch"; });
  ASSERT_NE(control, cells.end());
  const std::string only = "fault=" + (*control)["params"]["fault"].get<std::string>();
  const Finished bare = sandbox.run(
      {"gradgate", "run", sandbox.write("bare.yaml", without_expectations(read_file(scenario))), "--only", only});
  EXPECT_EQ(bare.status, 1) << bare.output;
}

INSTANTIATE_TEST_SUITE_P(Scenarios, Regression,
                         ::testing::Values("bert-tensor-parallel", "custom-loss-token-averaging", "accumulation-zero3",
                                           "accumulation-mixed-precision", "tokens-seen"),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

using Readme = TrainerTest;

TEST_F(Readme, ItsScenariosPassAndCatchTheirControls) {
  std::vector<std::map<std::string, int>> verdicts;
  for (const auto& line : split(read_file(source_path("README.md")), '\n')) {
    if (!line.starts_with("./dev run ")) continue;
    const Finished run = sandbox.run({"gradgate", "run", source_path(split(line, ' ').at(2))});
    ASSERT_EQ(run.status, 0) << run.output;
    const Json report = sandbox.json("gradgate-out/report.json");
    verdicts.emplace_back();
    for (const Json& cell : report["cells"]) ++verdicts.back()[cell["verdict"]];
  }
  EXPECT_EQ(verdicts, (decltype(verdicts){{{"pass", 72}, {"mismatch", 3}}, {{"pass", 12}, {"mismatch", 1}}}));
}

using RecorderPackage = TrainerTest;

TEST_F(RecorderPackage, AUsersProgramBuildsAgainstAMovedInstallAndIsGated) {
  fs::copy(source_path("tests/trainer/user_project"), sandbox.path());
  const auto succeeds = [&](const std::vector<std::string>& command) {
    const Finished finished = sandbox.run(command);
    EXPECT_EQ(finished.status, 0) << shell_join(command) << '\n' << finished.output;
    return finished.status == 0;
  };
  ASSERT_TRUE(succeeds({GRADGATE_CMAKE, "--install", GRADGATE_BINARY_DIR, "--component", "recorder", "--prefix",
                        sandbox.path() / "first"}));
  const fs::path prefix = sandbox.path() / "moved";
  fs::rename(sandbox.path() / "first", prefix);

  ASSERT_TRUE(succeeds({GRADGATE_CMAKE, "-S", ".", "-B", "build", "-G", GRADGATE_GENERATOR,
                        "-DCMAKE_CXX_COMPILER=" GRADGATE_CXX,
                        "-DCMAKE_PREFIX_PATH=" + prefix.string() + ";" GRADGATE_TORCH_PREFIX}));
  EXPECT_THAT(sandbox.read("build/CMakeCache.txt"), HasSubstr("gradgate_DIR:PATH=" + prefix.string()));
  ASSERT_TRUE(succeeds({GRADGATE_CMAKE, "--build", "build", "--parallel", "2"}));
  EXPECT_TRUE(succeeds({"build/train", "2", "right"}));
  ASSERT_TRUE(succeeds({"gradgate", "run", "scenario.yaml"}));
  const Json gradients = sandbox.json("gradgate-out/report.json")["cells"][2]["metrics"]["gradients"];
  EXPECT_EQ(gradients["threshold_source"], "calibrated");
  EXPECT_EQ(gradients["steps"].size(), 5);
}

}  // namespace
}  // namespace gradgate::testing
