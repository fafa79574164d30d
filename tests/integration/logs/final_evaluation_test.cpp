#include <gmock/gmock.h>

#include "support/release.hpp"
#include "support/sandbox.hpp"

/// Transformers 4.46.3 multiplies an evaluation's loss by the number of ranks (transformers#35078).
namespace gradgate::testing {
namespace {

class FinalEvaluation : public ::testing::Test {
 protected:
  Json cell_under(const std::map<std::string, std::string>& env) {
    sandbox.write("train.py", read_file(source_path("tests/integration/logs/evaluate_after_train.py")));
    sandbox.write("gate.yaml", R"(
subject: {command: "python train.py {out} {micro_batch}"}
params: {global_batch: 8}
grid: {world_size: [2]}
)");
    output = sandbox.run({"gradgate", "run", "gate.yaml"}, env).output;
    return sandbox.json("gradgate-out/report.json").at("cells").at(0);
  }

  Json cell_under_release(const std::string& release, const std::string& tokenizers) {
    return cell_under(release_environment(
        sandbox, {"transformers==" + release, "tokenizers==" + tokenizers, "huggingface_hub==0.36.0"}));
  }

  void expect_pass(const Json& cell) const {
    EXPECT_EQ(cell.at("verdict"), "pass") << output;
    for (const char* name : {"eval_loss", "eval_accuracy"}) {
      EXPECT_EQ(cell.at("metrics").at(name).at("status"), "pass") << name;
    }
  }

  Sandbox sandbox;
  std::string output;
};

TEST_F(FinalEvaluation, IsDoubledOnTwoRanksByTransformers4463) {
  const Json cell = cell_under_release("4.46.3", "0.20.3");
  ASSERT_EQ(cell.at("verdict"), "mismatch") << output;
  EXPECT_EQ(cell.at("metrics").at("gradients").at("status"), "pass");
  EXPECT_EQ(cell.at("pattern"), "eval_loss");
  EXPECT_EQ(cell.at("first_divergence").at("metric"), "eval_loss");
  EXPECT_NEAR(cell.at("first_divergence").at("ratio").get<double>(), 2, 1e-4);
  EXPECT_THAT(cell.at("explanation").get<std::string>(), ::testing::HasSubstr("world_size"));
}

TEST_F(FinalEvaluation, PassesUnderTransformers4490) { expect_pass(cell_under_release("4.49.0", "0.21.4")); }

TEST_F(FinalEvaluation, PassesUnderTheEnvironmentsTransformers) { expect_pass(cell_under({})); }

}  // namespace
}  // namespace gradgate::testing
