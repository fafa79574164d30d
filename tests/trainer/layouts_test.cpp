#include "options/builtin.hpp"
#include "trainer_test.hpp"

namespace gradgate::testing {
namespace {

constexpr double fp64_tolerance = 1e-12;

/// Small, but ten steps still meet a batch without labels, a short batch, a second epoch and two evaluations.
Json small_training() { return {{"precision", "fp64"}, {"global_batch", 24}, {"width", 16}}; }

void expect_same_tensors(const Tensors& candidate, const Tensors& oracle, double limit) {
  EXPECT_EQ(candidate.size(), oracle.size());
  for (const auto& [name, expected] : oracle) {
    ASSERT_TRUE(candidate.contains(name)) << name;
    const Tensor& actual = candidate.at(name);
    EXPECT_TRUE(actual.whole) << name;
    EXPECT_FALSE(actual.differing_ranks) << name;
    EXPECT_LE(actual.sketch.minus(expected.sketch).norm(), limit) << name;
  }
}

void expect_same_training(const Trace& candidate, const Trace& oracle) {
  ASSERT_EQ(candidate.last_step(), 10);
  ASSERT_EQ(oracle.last_step(), 10);
  const auto& scalars = oracle.ranks.front().scalars;
  EXPECT_EQ(scalars.size(), 5);
  for (const auto& [name, values] : scalars) {
    for (const auto& [step, expected] : values) {
      EXPECT_NEAR(candidate.ranks.front().scalars.at(name).at(step), expected, fp64_tolerance * expected)
          << name << " at " << step;
    }
  }
  expect_same_tensors(candidate.steps.at(0).parameters, oracle.steps.at(0).parameters, 1e-13);
  for (std::int64_t step = 1; step <= 10; ++step) {
    SCOPED_TRACE(fmt::format("step {}", step));
    const Step& expected = oracle.steps.at(step);
    ASSERT_FALSE(expected.gradients.empty());
    expect_same_tensors(candidate.steps.at(step).gradients, expected.gradients,
                        fp64_tolerance * scalars.at("grad_norm").at(step));
    // Adam divides the key bias's gradient, which is round-off alone, by 1e-8.
    expect_same_tensors(candidate.steps.at(step).parameters, expected.parameters, 1e-10);
    EXPECT_EQ(candidate.steps.at(step).samples, expected.samples);
  }
}

class Layouts : public TrainerTest {
 protected:
  std::vector<Trace> expect_oracle_matched(int ranks, std::vector<Json> cells) {
    std::vector<Json> references;
    std::vector<std::ptrdiff_t> reference_of;
    for (Json& cell : cells) {
      cell = with(small_training(), cell);
      std::map<std::string, Json> sorted = with(cell, builtin::reference_params());
      const Json reference = sorted;
      reference_of.push_back(std::ranges::find(references, reference) - references.begin());
      if (reference_of.back() == std::ssize(references)) references.push_back(reference);
    }
    const std::vector<Trace> oracles = train(1, references);
    std::vector<Trace> candidates = train(ranks, cells);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      SCOPED_TRACE(cells[i].dump());
      expect_same_training(candidates[i], oracles[reference_of[i]]);
    }
    return candidates;
  }
};

TEST_F(Layouts, OneRankMatchesTheOracle) {
  expect_oracle_matched(1,
                        {{{"accumulation", 24}},
                         {{"zero", 3}, {"checkpointing", true}},
                         {{"resume_at", 6}},
                         {{"accumulation", 3}, {"loss", "weighted"}, {"schedule", "cosine"}, {"padding", "fixed"}},
                         {{"accumulation", 2}, {"optimizer", "sgd"}, {"max_grad_norm", 0}, {"schedule", "constant"}}});
}

TEST_F(Layouts, EveryZeroStageAndLossMatchesTheOracleOnThreeRanks) {
  std::vector<Json> cells;
  for (const char* loss : {"model", "custom", "smoothed", "weighted"}) {
    for (int zero = 0; zero <= 3; ++zero) cells.push_back({{"loss", loss}, {"zero", zero}, {"accumulation", 2}});
  }
  cells.push_back({{"pipeline_parallel", 3}, {"layers", 4}, {"accumulation", 4}});
  cells.push_back({{"tensor_parallel", 3}, {"sequence_parallel", true}, {"heads", 3}, {"width", 18}});
  expect_oracle_matched(3, cells);
}

TEST_F(Layouts, CombinationsMatchTheOracleOnFourRanks) {
  const Json hard{{"model", "masked"}, {"lora", true}, {"dropout", 0.1}, {"loss", "smoothed"}};
  const std::string text = source_path("docs/reference/trace-format.md");
  expect_oracle_matched(
      4, {{{"tensor_parallel", 4}},
          {{"pipeline_parallel", 4}, {"layers", 4}, {"accumulation", 2}},
          with(hard, {{"tensor_parallel", 2}, {"zero", 2}}),
          with(hard, {{"tensor_parallel", 2}, {"sequence_parallel", true}, {"zero", 3}, {"checkpointing", true}}),
          with(hard, {{"pipeline_parallel", 2}, {"zero", 3}, {"accumulation", 3}}),
          with(hard, {{"zero", 3}, {"resume_at", 4}, {"resume_world_size", 3}, {"resume_zero", 1}}),
          {{"tensor_parallel", 2}, {"resume_at", 7}, {"save_world_size", 2}, {"resume_zero", 3}},
          {{"text_file", text}, {"tensor_parallel", 2}, {"zero", 1}}});
}

TEST_F(Layouts, DataTensorAndPipelineTogetherMatchTheOracleOnEightRanks) {
  const Json three_ways{{"tensor_parallel", 2}, {"pipeline_parallel", 2}, {"zero", 1}, {"accumulation", 3}};
  const auto traces = expect_oracle_matched(8, {three_ways, {{"zero", 3}}});
  EXPECT_TRUE(traces.front().steps.at(1).gradients.contains("blocks.1.key.bias"));
}

TEST_F(Layouts, EachZeroStageHoldsFewerBytes) {
  std::vector<Json> cells;
  for (int zero = 0; zero <= 3; ++zero) cells.push_back({{"zero", zero}, {"layers", 8}, {"steps", 1}});
  const std::vector<Trace> traces = train(4, cells);
  for (int rank = 0; rank < 4; ++rank) {
    const auto share = [&](int zero, const char* kind) {
      const auto bytes = [&](int stage) {
        return static_cast<double>(traces[stage].ranks.at(rank).facts.bytes.at(kind));
      };
      return bytes(zero) / bytes(0);
    };
    for (int zero = 1; zero <= 3; ++zero) EXPECT_NEAR(share(zero, "optimizer"), 0.25, 1e-3);
    // A quarter, and the one layer of eight that is in use.
    EXPECT_NEAR(share(1, "gradients"), 1, 1e-3);
    EXPECT_LT(share(2, "gradients"), 0.25 + 0.125);
    EXPECT_NEAR(share(2, "parameters"), 1, 1e-3);
    EXPECT_LT(share(3, "parameters"), 0.25 + 0.125);
  }
}

}  // namespace
}  // namespace gradgate::testing
