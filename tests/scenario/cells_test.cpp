#include <random>
#include <set>

#include "helpers.hpp"
#include "scenario/pairwise.hpp"

namespace gradgate::testing {

TEST(Cells, AreTheProductThenTheIncludes) {
  const Scenario scenario = parse(design_example);
  ASSERT_EQ(scenario.cells.size(), 13);
  EXPECT_THAT(scenario.axes, ElementsAre("world_size", "accumulation", "loss", "average"));
  const Cell& cell = scenario.cells[7];
  EXPECT_EQ(cell.id, "trainer/world_size=2,accumulation=4,loss=custom");
  EXPECT_EQ(command_of(cell.run),
            "python hf_train.py --out /o --micro-batch 2 --accumulation 4 --loss custom "
            "--average-tokens on --steps 10 --model plain");
  EXPECT_THAT(command_of(cell.reference), HasSubstr("--micro-batch 16 --accumulation 1 --loss custom"));
  EXPECT_EQ(cell.reference.key, scenario.cells[1].run.key);
  EXPECT_NE(cell.reference.key, scenario.cells[0].run.key);
  EXPECT_THAT(cell.expectation.verdicts, ElementsAre(Verdict::pass));
  EXPECT_EQ(scenario.cells[12].id, "trainer/world_size=2,accumulation=1,loss=model,average=off");
  EXPECT_THAT(scenario.cells[12].expectation.verdicts, ElementsAre(Verdict::mismatch));
  EXPECT_EQ(scenario.thresholds.at("grad_norm").value, 1e-4);
  EXPECT_EQ(scenario.timeout, 120);
}

TEST(Cells, ThatDoNotDivideAreSkippedWithTheReason) {
  const Scenario scenario = parse(R"(
subject: {command: "t {micro_batch} {data_parallel} {half} {more}"}
params: {global_batch: 6}
grid: {world_size: [2, 3, 4], tensor_parallel: [1, 2]}
derive: {half: micro_batch / 2, more: "max(half, 2) * -(7 // -2) + {world_size} % 3"}
exclude: [{world_size: 3, data_parallel: 3}])");
  ASSERT_EQ(scenario.cells.size(), 5);
  EXPECT_EQ(scenario.cells[0].skip_reason, "half = micro_batch / 2 is not a whole number");
  EXPECT_EQ(command_of(scenario.cells[1].run), "t 6 1 3 14");
  EXPECT_EQ(scenario.cells[2].skip_reason, "world_size 3 does not divide by tensor_parallel 2");
  EXPECT_EQ(scenario.cells[3].skip_reason, "global_batch 6 does not divide by data_parallel 4 × accumulation 1");
}

TEST(Cells, ShareAKeyExactlyWhenTheyRunTheSame) {
  const std::string text = R"(
subject: {command: t, when: [{if: {engine: b, zero: 3}, env: {STAGE: 3}}]}
grid: {engine: [a, b], zero: [0, 3]})";
  const auto cells = parse(text).cells;
  EXPECT_EQ(cells[1].run.key, cells[0].run.key);
  EXPECT_EQ(cells[1].run.key, cells[1].reference.key);
  EXPECT_NE(cells[3].run.key, cells[3].reference.key);
  EXPECT_EQ(parse_scenario(text, "/elsewhere/s.yaml").cells[3].run.key, cells[3].run.key);
  EXPECT_NE(parse_scenario(text, "other.yaml").cells[3].run.key, cells[3].run.key);
}

TEST(Cells, TakeTheirReferenceFromParamsAnotherSubjectOrLogs) {
  const std::string base = "subject: {command: 't {tensor_parallel}'}\ngrid: {world_size: [4], tensor_parallel: [2]}\n";
  const Cell own = parse(base + "reference: {params: {world_size: '{data_parallel}'}}").cells[0];
  EXPECT_EQ(instantiate(own.reference, {}).world_size, 2);
  EXPECT_EQ(command_of(own.reference), "t 1");
  EXPECT_EQ(command_of(parse(base + "reference: {subject: {command: 'u {world_size}'}}").cells[0].reference), "u 1");

  const Scenario stored = parse_scenario(
      base + "reference: {log: ['{world_size}.csv', {path: ../b, metrics: {loss: [x, y]}}], steps: '5:', smooth: 3}",
      "/p/q/s.yaml");
  const auto& logs = stored.cells[0].reference_logs;
  ASSERT_EQ(logs.size(), 2);
  EXPECT_EQ(logs[0].path, "/p/q/4.csv");
  EXPECT_EQ(logs[1].path, "/p/b");
  EXPECT_THAT(logs[1].metrics.at("loss"), ElementsAre("x", "y"));
  EXPECT_EQ(stored.step_choice.first, 5);
  EXPECT_EQ(stored.step_choice.last, std::nullopt);
  EXPECT_EQ(stored.step_choice.smooth, 3);
}

TEST(Cells, OfTheBuiltinTrainerHaveAHealthyReference) {
  const Sandbox box;
  const fs::path file = box.write("words.txt", "some words");
  const Scenario scenario = parse_scenario(R"(
subject: {builtin: true, launcher: mpirun, hostfile: hosts}
params: {text_file: words.txt}
grid: {world_size: [1, 2], sequence_parallel: [no, yes]}
include: [{world_size: 2, zero: 1, fault: shard_local_grad_norm}]
expect: [{when: {fault: shard_local_grad_norm}, verdict: [mismatch, nonfinite], step: 1}])",
                                           box.path() / "s.yaml");
  EXPECT_THAT(scenario.cells[1].skip_reason.value_or(""), HasSubstr("tensor_parallel"));
  EXPECT_EQ(scenario.cells[4].reference.key, scenario.cells[0].run.key);
  const Invocation run = instantiate(scenario.cells[4].run, {});
  EXPECT_EQ(run.builtin_params["text_file"], file.string());
  EXPECT_EQ(run.builtin_params["sequence_parallel"], false);
  EXPECT_EQ(run.hostfile, box.path() / "hosts");
  EXPECT_EQ(run.launcher, Launcher::mpirun);
}

TEST(Cells, FollowSetWithoutLosingTheirControls) {
  const Scenario narrowed = parse(design_example, {.set = {"world_size=4", "loss=custom", "steps=3"}});
  EXPECT_THAT(ids_of(narrowed), ElementsAre("trainer/world_size=4,accumulation=1,loss=custom",
                                            "trainer/world_size=4,accumulation=4,loss=custom"));
  EXPECT_THAT(command_of(narrowed.cells[0].reference), HasSubstr("--steps 3"));
  EXPECT_THAT(command_of(parse(design_example, {.set = {"average=on"}}).cells[12].run), HasSubstr("tokens off"));
  EXPECT_THAT(error_of([] { parse(design_example, {.set = {"step=3"}}); }), HasSubstr("did you mean `steps`?"));
  EXPECT_THAT(error_of([] { parse(design_example, {.set = {"zero=3"}}); }), HasSubstr("--set zero=3: `zero` reaches"));
  EXPECT_THAT(error_of([] { parse(design_example, {.set = {"steps"}}); }), HasSubstr("NAME=VALUE"));
}

TEST(Cells, KeepTheirIdsWhenSelected) {
  const auto select = [](const std::vector<std::string>& filters) {
    std::vector<Scenario> scenarios{parse(design_example)};
    select_cells(scenarios, filters);
    return ids_of(scenarios.at(0));
  };
  const auto ids = select({});
  EXPECT_THAT(select({"world_size=2,4,micro_batch=2,loss=custom", "average=off"}), ElementsAre(ids[7], ids[12]));
  EXPECT_THAT(select({ids[4]}), ElementsAre(ids[4]));
  EXPECT_EQ(error_of([&] { select({"loss=model", "world_size=3"}); }),
            "--only world_size=3 selects no cell: `world_size` is only ever 1, 2, 4");
  EXPECT_THAT(error_of([&] { select({"word_size=2"}); }), HasSubstr("did you mean `world_size`?"));
  std::vector<Scenario> twins{parse(design_example), parse(design_example)};
  EXPECT_THAT(error_of([&] { select_cells(twins, {}); }), HasSubstr("both named `trainer`"));
  EXPECT_THAT(ids_of(parse("subject: {command: 't {a}'}\ngrid: {a: ['1,b=2']}")), ElementsAre("s/a=1%2Cb=2"));
}

TEST(Pairwise, CoversEveryPairThatAnAllowedCombinationHolds) {
  using Pairs = std::set<std::array<std::size_t, 4>>;
  const auto pairs_of = [](const auto& combinations) {
    Pairs pairs;
    for (const Combination& values : combinations) {
      for (std::size_t i = 0; i < 16; ++i) pairs.insert({i / 4, values[i / 4], i % 4, values[i % 4]});
    }
    return pairs;
  };
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    std::set<Combination> allowed;
    for (std::size_t i = 0; i < 72; ++i) {
      if (random() % 60 <= seed) allowed.insert({i % 3, i / 3 % 4, i / 12 % 2, i / 24});
    }
    const auto chosen = cover_pairs({3, 4, 2, 3}, [&](const Combination& values) { return allowed.contains(values); });
    EXPECT_TRUE(std::ranges::includes(allowed, chosen)) << seed;
    EXPECT_EQ(pairs_of(chosen), pairs_of(allowed)) << seed;
    EXPECT_LE(chosen.size(), 24) << seed;
  }
}

TEST(Pairwise, ThinsAGridBeyondTheCellLimitToCellsThatRun) {
  const std::string text = R"(
subject: builtin
sample: pairwise
grid: {world_size: [1, 2, 3, 4, 8], accumulation: [1, 2, 4], zero: [0, 1, 2, 3], tensor_parallel: [1, 2],
       pipeline_parallel: [1, 2], sequence_parallel: [false, true], checkpointing: [false, true], lora: [false, true],
       loss: [model, custom, smoothed, weighted], precision: [fp64, fp32, bf16, fp16]})";
  const Scenario scenario = parse(text);
  EXPECT_GE(scenario.cells.size(), 16);
  EXPECT_LE(scenario.cells.size(), 45);
  for (const Cell& cell : scenario.cells) EXPECT_EQ(cell.skip_reason, std::nullopt);
  EXPECT_EQ(ids_of(parse(text)), ids_of(scenario));
}

}  // namespace gradgate::testing
