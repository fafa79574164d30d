#include "gated.hpp"
#include "support/release.hpp"

namespace gradgate::testing {

using ::testing::HasSubstr;

namespace {

/// The healthy cells must have resumed and saved their weights, and the controls fail as their `expect` entries say.
Gated gate_resumes(const std::string& name, int healthy, int controls) {
  const Sandbox sandbox;
  Gated gated(sandbox, source_path("scenarios/frameworks/resume_" + name + ".yaml"));
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  std::map<std::string, int> verdicts;
  for (const Json& cell : gated.cells) {
    ++verdicts[cell.at("verdict").get<std::string>()];
    if (cell.at("verdict") != "pass") continue;
    EXPECT_THAT(cell.at("notes").dump(), HasSubstr("the candidate resumed after step")) << cell.at("id");
    EXPECT_EQ(cell.at("metrics").at("saved").at("status"), "pass") << cell.at("id");
    EXPECT_EQ(cell.at("metrics").at("gradients").at("steps_compared"), cell.at("params").at("steps")) << cell.at("id");
  }
  EXPECT_EQ(verdicts, (std::map<std::string, int>{{"mismatch", controls}, {"pass", healthy}}));
  return gated;
}

std::string explanation(const Gated& gated, const Json& params) { return gated.cell(params).at("explanation"); }

Json gate_accelerate(const std::string& release, const std::string& loader) {
  const Sandbox sandbox;
  const Gated gated(sandbox, source_path("tests/integration/checkpoints/accelerate_resume.yaml"),
                    {"--only", "loader=" + loader},
                    release_environment(sandbox, {"accelerate==" + release, "torchdata==0.11.0"}));
  return gated.cells.at(0);
}

void expect_fixed(const std::string& broken, const std::string& fixed, const std::string& loader, const char* cause) {
  const Json before = gate_accelerate(broken, loader);
  EXPECT_EQ(before.at("verdict"), "mismatch");
  EXPECT_EQ(before.at("pattern"), "resume");
  EXPECT_THAT(before.at("explanation").get<std::string>(), HasSubstr(cause));
  const Json after = gate_accelerate(fixed, loader);
  EXPECT_EQ(after.at("verdict"), "pass") << after.at("explanation");
}

}  // namespace

TEST(Checkpoints, TransformersTrainer) {
  const Gated gated = gate_resumes("trainer", 2, 2);
  EXPECT_THAT(explanation(gated, {{"forget", "optimizer"}}), HasSubstr("loses the optimizer's state"));
  EXPECT_THAT(explanation(gated, {{"forget", "rows"}}), HasSubstr("The place in the data is lost"));
}

TEST(Checkpoints, Lightning) {
  EXPECT_THAT(explanation(gate_resumes("lightning", 1, 2), {{"resume_at", 4}}),
              HasSubstr("The place in the data is lost"));
}

TEST(Checkpoints, DeepSpeedZero3) {
  EXPECT_THAT(explanation(gate_resumes("deepspeed", 2, 2), {{"export", "state-dict"}}),
              HasSubstr("empty placeholders"));
}

TEST(Checkpoints, Fsdp2FromTwoRanksToThree) {
  const Gated gated = gate_resumes("fsdp2", 4, 2);
  EXPECT_EQ(gated.cell({{"state_dict", "sharded"}, {"resume_world_size", 3}}).at("ranks").size(), 3);
  EXPECT_THAT(explanation(gated, {{"state_dict", "own-shard"}}), HasSubstr("one rank saves its own shard"));
}

// https://github.com/huggingface/accelerate/issues/3952
TEST(Checkpoints, AStatefulLoaderRewindsInAccelerate1120AndNotIn1130) {
  expect_fixed("1.12.0", "1.13.0", "stateful", "step 8 trains on the rows that are due at step 7");
}

// https://github.com/huggingface/accelerate/issues/4071
TEST(Checkpoints, SkippingBatchesLosesTheEpochInAccelerate1140AndNotIn1150) {
  expect_fixed("1.14.0", "1.15.0", "skipping", "the same place in another epoch");
}

}  // namespace gradgate::testing
