#include "helpers.hpp"

namespace gradgate::testing {

TEST(Plan, ListsCellsReferencesAndCommands) {
  const Sandbox box;
  box.write("s.yaml", design_example);
  box.write("hf_train.py", "");
  const Finished text = box.run({"gradgate", "plan", "--set", "global_batch=8", "s.yaml"});
  EXPECT_EQ(text.status, 0);
  EXPECT_THAT(text.output, HasSubstr("trainer: 13 cells, 2 skipped, 3 references"));
  EXPECT_THAT(text.output, HasSubstr("python hf_train.py --out {out} --micro-batch 1 --accumulation 4 --loss custom"));
  EXPECT_THAT(text.output, HasSubstr("global_batch 8 does not divide"));
  EXPECT_THAT(text.output, HasSubstr("mismatch: each rank divides"));
  EXPECT_THAT(text.output, HasSubstr("a test of determinism"));

  const Json plan = Json::parse(box.run({"gradgate", "plan", "s.yaml", "--only", "average=off", "--json"}).output);
  const Json& scenario = plan["scenarios"][0];
  ASSERT_EQ(scenario["cells"].size(), 1);
  EXPECT_EQ(scenario["cells"][0]["run"]["world_size"], 2);
  EXPECT_EQ(scenario["references"][0]["params"]["micro_batch"], 16);
}

TEST(Plan, ShowsTheLaunchersWords) {
  const Sandbox box;
  box.write("s.yaml",
            "subject: {command: python -m t, launcher: torchrun, launcher_args: --tee 3}\ngrid: {world_size: 2}");
  EXPECT_THAT(box.run({"gradgate", "plan", "s.yaml"}).output,
              ::testing::ContainsRegex("torch.distributed.run .*--nproc-per-node 2 .*--tee 3 python -m t"));
}

TEST(Plan, ExitsWithTwoOnBadInput) {
  const Sandbox box;
  box.write("s.yaml", design_example);
  const Finished finished = box.run({"gradgate", "plan", "s.yaml"});
  EXPECT_EQ(finished.status, 2);
  EXPECT_THAT(finished.output, HasSubstr("s.yaml:4: the script"));
  EXPECT_EQ(box.run({"gradgate", "plan", "absent.yaml"}).status, 2);
}

}  // namespace gradgate::testing
