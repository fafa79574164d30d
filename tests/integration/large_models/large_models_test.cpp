// Gates the frameworks that train large models, each in an environment of its own. A test takes a part of a scenario.

#include <fmt/format.h>

#include "common/text.hpp"
#include "gated.hpp"

namespace gradgate::testing {
namespace {

struct Counts {
  int healthy = 0;
  int tensors = 0;
  int controls = 0;
};

Gated gate_part(const std::string& name, const std::string& only, const Counts& due) {
  return gate_framework(name, due.healthy, due.tensors, due.controls, {"--only", only},
                        environment_of("large_models", name));
}

}  // namespace

TEST(LargeModels, Megatron) { gate_part("megatron", "experts=0", {.healthy = 7, .tensors = 28, .controls = 2}); }

TEST(LargeModels, MegatronsExperts) { gate_part("megatron", "experts=4", {.healthy = 1, .tensors = 34}); }

TEST(LargeModels, Torchtitan) {
  const auto gated = gate_part("torchtitan", "pipeline_parallel=1", {.healthy = 2, .tensors = 45, .controls = 1});
  EXPECT_EQ(gated.cells.at(0).at("metrics").at("learning_rate").at("status"), "pass");
}

TEST(LargeModels, TorchtitansPipelines) {
  gate_part("torchtitan", "pipeline_parallel=2", {.healthy = 2, .tensors = 45});
}

TEST(LargeModels, TrlSft) { gate_part("trl", "trainer=sft", {.healthy = 1, .tensors = 21, .controls = 1}); }

TEST(LargeModels, TrlDpo) { gate_part("trl", "trainer=dpo", {.healthy = 1, .tensors = 21, .controls = 1}); }

TEST(LargeModels, TrlGrpo) {
  const auto gated = gate_part("trl", "trainer=grpo", {.healthy = 1, .tensors = 21, .controls = 1});
  for (const Json& cell : gated.cells) EXPECT_EQ(cell.at("metrics").at("samples").at("status"), "pass");
}

TEST(LargeModels, TheFaultsOfReleasesStillShow) {
  const Sandbox sandbox;
  const Gated gated(sandbox, source_path("scenarios/found/trainers.yaml"), {}, environment_of("large_models", "trl"));
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  EXPECT_EQ(gated.cell({{"case", "grpo"}}).at("verdict"), "pass");
}

TEST(LargeModels, AxolotlLora) { gate_part("axolotl", "adapter=lora", {.healthy = 4, .tensors = 28, .controls = 1}); }

TEST(LargeModels, AxolotlQlora) { gate_part("axolotl", "adapter=qlora", {.healthy = 4, .tensors = 28, .controls = 1}); }

}  // namespace gradgate::testing
