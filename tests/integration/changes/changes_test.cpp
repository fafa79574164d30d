// Gates an upgrade, a compiler and a port, each on code that others wrote, and each with one command.

#include "gated.hpp"

namespace gradgate::testing {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

class Change : public ::testing::Test {
 protected:
  Change() {
    for (const char* name : {"moonshine.py", "pool.py", "two_llamas.py"})
      fs::copy_file(source_path("tests/integration/changes") / name, sandbox.path() / name);
  }

  /// The report of `gradgate check WORDS`.
  Json check(const std::string& words, const std::map<std::string, std::string>& env = {}) {
    output = sandbox.run({"sh", "-c", "gradgate check --set world_size=1 " + words}, env).output;
    return sandbox.json("gradgate-out/report.json");
  }

  Sandbox sandbox;
  std::string output;
};

}  // namespace

TEST_F(Change, TheLossOfMoonshineDiffersBetweenTransformers5121And5130) {
  const std::string old = made_environment("releases", "5.12.1");
  const Json report =
      check("--against-python " + old + "/python -- python moonshine.py", environment_of("releases", "5.13.0"));
  const Json& cell = report.at("cells").at(0);
  EXPECT_EQ(cell.at("verdict"), "mismatch") << output;
  EXPECT_EQ(cell.at("first_divergence").at("step"), 1);
  EXPECT_THAT(cell.at("explanation").get<std::string>(), HasSubstr("MoonshineForConditionalGeneration"));
  const Json& versions = report.at("environment").at("versions");
  EXPECT_EQ(versions.at("transformers"), "5.13.0");
  EXPECT_EQ(versions.at("reference transformers"), "5.12.1");
}

TEST_F(Change, CompilingAPoolOfATransposedTensorChangesItsGradient) {
  const Json cells =
      check("--same mode=eager,compiled --grid input=plain,transposed -- python pool.py {mode} {input}").at("cells");
  ASSERT_EQ(cells.size(), 2U) << output;
  EXPECT_EQ(cells.at(0).at("verdict"), "pass") << output;
  EXPECT_EQ(cells.at(1).at("verdict"), "mismatch") << output;
  EXPECT_EQ(cells.at(1).at("pattern"), "compiled");
  EXPECT_THAT(cells.at(1).at("cause").at("source").at("file").get<std::string>(), EndsWith("pool.py"));
}

TEST_F(Change, OneLlamaAgreesInTransformersAndInTorchtitanUnlessItIsLoadedWrongly) {
  const Json cells = check("--same code=transformers,torchtitan,unpermuted --device cpu -- python two_llamas.py {code}",
                           environment_of("large_models", "torchtitan"))
                         .at("cells");
  ASSERT_EQ(cells.size(), 2U) << output;
  EXPECT_EQ(cells.at(0).at("verdict"), "pass") << output;
  EXPECT_EQ(cells.at(0).at("metrics").at("gradients").at("tensors_compared"), 57);
  EXPECT_EQ(cells.at(1).at("verdict"), "mismatch") << output;
}

}  // namespace gradgate::testing
