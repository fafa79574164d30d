#include "support/toy_gate.hpp"

namespace gradgate::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class ScenarioSecrets : public ToyGate {
 protected:
  /// The candidate fails, after printing its secrets; the reference crashes without the right ones.
  void SetUp() override {
    sandbox.write("train.sh", R"(echo "$HF_TOKEN $WANDB_API_KEY $DATA"
[ "$HF_TOKEN $WANDB_API_KEY $DATA" = "hf_Zk29'8Hq w-77Qx91ab https://me:Pq83hd7Z@example.test" ] || exit 1
echo step 1 loss 1.5
[ "$WORLD_SIZE" = 1 ]
)");
    sandbox.write("toy.yaml", R"(subject:
  command: sh train.sh
  env: {HF_TOKEN: 'hf_Zk29''8Hq', WANDB_API_KEY: "{key}", DATA: "https://me:Pq83hd7Z@example.test", USE_AUTH: 1}
  when: [{if: {world_size: 3}, env: {OTHER_SECRET: Lm40xu2Bv}}]
params: {key: none}
grid: {world_size: [2, 3]}
)");
    ASSERT_EQ(run({"--set", "key=w-77Qx91ab", "--only", "world_size=2"}), 1) << output;
  }
};

TEST_F(ScenarioSecrets, ReachNoOutput) {
  std::string all = output;
  for (const char* name : {"report.json", "report.html", "junit.xml", "summary.md", ".gradgate-journal"})
    all += sandbox.read(std::string("gradgate-out/") + name);
  for (const char* secret : {"Zk29", "77Qx91ab", "Pq83hd7Z", "Lm40xu2Bv"})
    EXPECT_FALSE(contains(all, secret)) << secret;
  EXPECT_THAT(report()["scenarios"][0]["text"].get<std::string>(), HasSubstr("USE_AUTH: 1"));
}

TEST_F(ScenarioSecrets, ReproTakesThemFromTheScenarioFileOrAsksForThem) {
  std::map<std::string, std::string> env;
  EXPECT_EQ(gate({"repro", "gradgate-out"}), 2);
  EXPECT_THAT(output, HasSubstr("WANDB_API_KEY=… gradgate repro"));
  env["WANDB_API_KEY"] = "w-77Qx91ab";
  EXPECT_EQ(gate({"repro", "gradgate-out"}, env), 1) << output;
  EXPECT_THAT(output, Not(HasSubstr("differs from the report's copy")));

  fs::remove(sandbox.path() / "toy.yaml");
  EXPECT_EQ(gate({"repro", "gradgate-out"}, env), 2);
  EXPECT_THAT(output, HasSubstr("the secret HF_TOKEN"));
  env.insert({{"HF_TOKEN", "hf_Zk29'8Hq"}, {"DATA", "https://me:Pq83hd7Z@example.test"}, {"OTHER_SECRET", "unused"}});
  EXPECT_EQ(gate({"repro", "gradgate-out"}, env), 1) << output;
}

}  // namespace
}  // namespace gradgate::testing
