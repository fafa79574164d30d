#include "helpers.hpp"

#include "scenario/from_command.hpp"

namespace gradgate::testing {

TEST(SingleCell, RunsTheSameFromAnotherFolder) {
  const Scenario scenario =
      parse_scenario(design_example, "/p/a b/s.yaml", {.set = {"steps=4"}, .thresholds = {"loss=off"}});
  for (const Cell& cell : scenario.cells) {
    const Scenario single = parse_scenario(single_cell_scenario(scenario, cell, {}, "/p/out"), "/p/out/one.yaml");
    ASSERT_THAT(ids_of(single), ElementsAre(cell.id));
    EXPECT_EQ(command_of(single.cells[0].run), command_of(cell.run));
    EXPECT_EQ(command_of(single.cells[0].reference), command_of(cell.reference));
    EXPECT_EQ(instantiate(single.cells[0].run, {}).cwd, "/p/a b");
    EXPECT_THAT(single.cells[0].expectation.verdicts, ElementsAre(Verdict::pass));
    EXPECT_EQ(single.thresholds.at("loss").kind, Threshold::Kind::off);
  }
}

TEST(SingleCell, TakesChangesAndKeepsTextAsItIs) {
  const Scenario scenario = parse_scenario(R"(
subject:
  command: [t, "{out}", "{micro_batch}", "{twice}", "{word}", "a: b # c", "", "null"]
  files: {c.yaml: "k: {word}\n\n  - 'q'\n"}
params: {global_batch: 8, word: "1.10"}
derive: {twice: 2 * world_size}
grid: {world_size: [4]}
reference: {log: [old.csv, {path: /abs.csv}]})",
                                           "/p/s.yaml");
  Params changes;
  changes.set("world_size", Value::of(2));
  const Cell cell =
      parse_scenario(single_cell_scenario(scenario, scenario.cells[0], changes, "/q"), "/q/one.yaml").cells.at(0);
  const Invocation run = instantiate(cell.run, {});
  EXPECT_EQ(cell.id, "s/world_size=2");
  EXPECT_THAT(run.command, ElementsAre("t", "{out}", "4", "4", "1.10", "a: b # c", "", "null"));
  EXPECT_EQ(run.files.at("c.yaml"), "k: 1.10\n\n  - 'q'\n");
  EXPECT_EQ(cell.run.params.to_json()["word"], "1.10");
  EXPECT_EQ(cell.reference_logs.at(0).path, "/p/old.csv");
  EXPECT_EQ(cell.reference_logs.at(1).path, "/abs.csv");
}

TEST(BareCommand, GetsASmallGridThatItCanReceive) {
  const auto scenario = [](const std::string& command, const CommandOptions& options = {}) {
    return parse_scenario(scenario_for_command(split(command, ' '), options), "/p/ci/s.yaml");
  };
  const Scenario both = scenario("python train.py {micro_batch} {accumulation} it's", {.cwd = "/p", .folder = "/p/ci"});
  ASSERT_EQ(both.cells.size(), 4);
  EXPECT_EQ(both.cells[3].id, "train/world_size=2,accumulation=2");
  const Invocation run = instantiate(both.cells[3].run, {});
  EXPECT_THAT(run.command, ElementsAre("python", "train.py", "4", "2", "it's"));
  EXPECT_EQ(run.probe.steps, 5);
  EXPECT_EQ(run.cwd, "/p");

  const Scenario own =
      scenario("torchrun {world_size} t.py {micro_batch} {steps} {lr}", {.set = {"global_batch=12", "steps=2"},
                                                                         .grid = {"world_size=3", "lr=1e-5,0.1"},
                                                                         .keys = {"subject.neutralize=true"}});
  EXPECT_THAT(ids_of(own), ElementsAre("t/world_size=3,lr=1e-5", "t/world_size=3,lr=0.1"));
  EXPECT_EQ(command_of(own.cells[0].run), "torchrun 3 t.py 4 2 1e-5");
  EXPECT_EQ(instantiate(own.cells[0].run, {}).launcher, Launcher::none);
  EXPECT_EQ(instantiate(own.cells[0].run, {}).probe.steps, std::nullopt);
  EXPECT_TRUE(instantiate(own.cells[0].run, {}).probe.neutralize);

  EXPECT_THAT(error_of([&] { scenario("python t.py --batch 8"); }), HasSubstr("Pass {micro_batch}"));
  EXPECT_EQ(error_of([&] { scenario("t {microbatch}"); }),
            "unknown placeholder {microbatch}; did you mean `micro_batch`?");
  EXPECT_THAT(error_of([&] { scenario("torchrun t.py {micro_batch}"); }), HasSubstr("pass it {world_size}"));
  EXPECT_THAT(error_of([&] { scenario("t {micro_batch}", {.set = {"lr=1"}}); }), HasSubstr("uses no parameter `lr`"));
  EXPECT_THAT(error_of([&] { scenario("t {micro_batch}", {.grid = {"lr=1,2"}}); }), HasSubstr("--grid lr=1,2: "));
}

}  // namespace gradgate::testing
