#include <fmt/ranges.h>

#include <map>
#include <ranges>

#include "studied.hpp"

namespace gradgate::testing {
namespace {

std::string llama(const std::string& how) {
  return "tests/integration/causes/llama.py {case} " + how + " {micro_batch} {accumulation} {out}";
}

const std::map<std::string, std::string> planted{
    {"mask", "part_input model.layers.1.self_attn"},
    {"positions", "output model.rotary_emb"},
    {"norm_rows", "output model.layers.0.post_attention_layernorm"},
    {"vocabulary", "output model.embed_tokens"},
    {"residual", "output model.layers.2"},
    {"logits", "output lm_head"},
    {"activation_backward", "input_gradient model.layers.1.mlp.act_fn"},
    {"input_gradient", "input_gradient model.layers.0.mlp.down_proj"},
    {"norm_backward", "input_gradient model.layers.2.input_layernorm"},
    {"weight_gradient", "weight_gradient model.layers.1.self_attn.v_proj"},
};

class PlantedInLlama : public ::testing::TestWithParam<const char*> {};

TEST_P(PlantedInLlama, TenBugsAreEachLocatedAtTheirModule) {
  const Studied cells(llama(GetParam()), fmt::format("none, {}", fmt::join(std::views::keys(planted), ", ")),
                      "coupled: accept");
  EXPECT_EQ(cells.outcome("none"), "pass") << cells.says("none");
  for (const auto& [bug, place] : planted) {
    EXPECT_EQ(cells[bug].at("verdict"), "mismatch") << bug;
    EXPECT_EQ(cells.place(bug), place) << bug;
  }
}

INSTANTIATE_TEST_SUITE_P(Loops, PlantedInLlama, ::testing::Values("ddp fp32", "fsdp bf16"), [](const auto& info) {
  std::string name = info.param;
  std::ranges::replace(name, ' ', '_');
  return name;
});

TEST(Llama, CausesAreFoundUnderTheTrainerFromUnseededWeights) {
  const Studied cells(llama("trainer fp32"), "mask, norm_backward, rank_means");
  for (const char* bug : {"mask", "norm_backward"}) EXPECT_EQ(cells.place(bug), planted.at(bug)) << bug;
  EXPECT_EQ(cells.cause("rank_means").at("weighing").at("form"), "ranks") << cells.says("rank_means");
}

TEST(Llama, MixtralsBalancingLossIsCoupled) {
  const Studied cells(llama("ddp fp32"), "experts");
  EXPECT_EQ(cells.outcome("experts"), "inconclusive coupled") << cells.says("experts");
  EXPECT_EQ(cells.cause("experts").at("coupling"), "shown");
}

}  // namespace
}  // namespace gradgate::testing
