#include <random>

#include "helpers.hpp"

namespace gradgate::testing {

TEST(Reading, ValuesReachTheCommandAsTyped) {
  const Cell cell = parse(R"(
subject:
  command: t {a} {b} {c} {d} {e} {path} {data} "two words" 'it''s' a\ b ${HOME} {{x}} {} '{"k":{d}}' {port} {own}
  probe: off
  steps: {n}
params: {a: no, b: off, c: 1e-5, d: 1.10, e: 007, path: my data/x, data: "{shared}/d", n: 3, own: "{own}"}
grid: {world_size: "2"})")
                        .cells.at(0);
  const Invocation run = instantiate(cell.run, {.shared = "/s", .port = "7"});
  EXPECT_THAT(run.command, ElementsAre("t", "no", "off", "1e-5", "1.10", "007", "my data/x", "/s/d", "two words", "its",
                                       "a b", "${HOME}", "{{x}}", "{}", R"({"k":1.10})", "7", "{own}"));
  EXPECT_EQ(cell.run.params.to_json()["c"], 1e-5);
  EXPECT_EQ(cell.run.params.to_json()["a"], "no");
  EXPECT_FALSE(run.probe.enabled);
  EXPECT_EQ(run.probe.steps, 3);
  EXPECT_EQ(run.world_size, 2);
}

TEST(Reading, EveryKeyOfASubjectIsFilledIn) {
  const Scenario scenario = parse_scenario(R"(
subject:
  command: [t, "{out}/c.json"]
  cwd: ../work
  env: {A: "{zero}", B: 1}
  files: {c.json: '{"stage": {zero}}'}
  when: [{if: {zero: [2, 3]}, env: {B: 2}}]
  setup: prepare {shared}
  logs: {path: log.csv, pattern: '\p{L}', rank: -1, metrics: {loss: train}}
  launcher: srun
  launcher_args: -p gpu
  gpus_per_rank: 2
  neutralize: yes
grid: {world_size: [2], zero: [3]}
thresholds: {loss: 5%, samples: off, z_loss: 0}
require: [gradients, cost]
precision: bf16
stall_timeout: 1.5
exit_timeout: 2)",
                                           "/p/q/s.yaml", {.thresholds = {"z_loss=auto"}});
  const Invocation run = instantiate(scenario.cells[0].run, {.out = "/o", .shared = "/s"});
  EXPECT_EQ(run.cwd, "/p/work");
  EXPECT_EQ(Json(run.env).dump(), R"({"A":"3","B":"2"})");
  EXPECT_EQ(run.files.at("c.json"), R"({"stage": 3})");
  EXPECT_THAT(run.setup, ElementsAre("prepare", "/s"));
  EXPECT_EQ(run.logs.path, "/o/log.csv");
  EXPECT_EQ(run.logs.pattern, R"(\p{L})");
  EXPECT_EQ(run.logs.rank, 1);
  EXPECT_THAT(run.launcher_args, ElementsAre("-p", "gpu"));
  EXPECT_EQ(run.gpus, 4);
  EXPECT_TRUE(run.probe.neutralize);
  EXPECT_EQ(scenario.thresholds.at("loss").value, 0.05);
  EXPECT_EQ(scenario.thresholds.at("samples").kind, Threshold::Kind::off);
  EXPECT_EQ(scenario.thresholds.at("z_loss").kind, Threshold::Kind::automatic);
  EXPECT_THAT(scenario.require, ElementsAre("gradients", "cost"));
  EXPECT_EQ(scenario.precision, Precision::bf16);
  EXPECT_EQ(scenario.stall_timeout, 1.5);
  EXPECT_EQ(scenario.exit_timeout, 2);
}

TEST(Reading, EncodingsAndLineEndsChangeNothing) {
  const std::string clean = std::string(design_example) + "# \xC3\xA9\n";
  std::string windows;
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char letter : std::string(design_example) + "# \xE9\n") {
    windows += letter == '\n' ? "\r\n" : std::string(1, letter);
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  for (const std::string& bytes : {"\xEF\xBB\xBF" + clean, little, big, little.substr(2)}) {
    EXPECT_EQ(parse(bytes).text, clean);
  }
  EXPECT_EQ(parse(windows).cells[12].run.key, parse(clean).cells[12].run.key);
}

TEST(Reading, TakesJsonAnchorsAndMergeKeys) {
  EXPECT_THAT(ids_of(parse("{\"$schema\": \"x\",\n\t\"subject\": \"builtin\", \"grid\": {\"zero\": [1]}}")),
              ElementsAre("s/zero=1"));
  EXPECT_THAT(ids_of(parse(R"(---
x-split: &split {world_size: 2, zero: 1}
subject: builtin
include: [*split, {zero: 3, <<: *split}]
...
)")),
              ElementsAre("s/world_size=2,zero=1", "s/world_size=2,zero=3"));
}

TEST(Reading, TakesWhatScriptsAndEditsLeave) {
  EXPECT_THAT(
      ids_of(parse(
          R"({"version": 1.0, "name": "\ud83d\ude00\\ud83d", "subject": "builtin", "grid": {"world_size": [2.0]}})")),
      ElementsAre("\U0001F600\\ud83d/world_size=2"));
  EXPECT_EQ(parse("subject: builtin\ngrid: {zero: [1]}\nthresholds:\n#  loss: 0.1\nexpect:\n").cells.size(), 1);
}

TEST(Reading, RefusesWhatIsOverALimit) {
  const auto error = [](const std::string& text) { return error_of([&] { parse(text); }); };
  std::string laughs = "x-0: &a0 [ha, ha]\n";
  for (int i = 1; i < 12; ++i) {
    laughs += fmt::format("x-{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  }
  EXPECT_THAT(error(laughs), HasSubstr("aliases expanded"));
  EXPECT_THAT(error("a: &a [*a]"), HasSubstr("inside its own anchor"));
  EXPECT_THAT(error("a: " + std::string(50'000, '[')), HasSubstr("limit of 32 levels"));
  EXPECT_THAT(error(std::string(2'000'000, '#')), HasSubstr("limit of 1048576 bytes"));
  std::string grid = "subject: {command: [t, '{a}{b}{c}{d}{e}']}\ngrid:\n";
  for (const char* axis : {"a", "b", "c", "d", "e"}) grid += fmt::format("  {}: [1, 2, 3, 4, 5, 6, 7]\n", axis);
  EXPECT_THAT(error(grid), HasSubstr("s.yaml:2: the grid is over the limit of 10000 cells"));
}

TEST(Reading, ADamagedFileIsReadOrRefusedButNeverCrashes) {
  const std::string letters = "{}[]:,-#&*!|>'\"\n\t 0a<?";
  int refused = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    std::string text = design_example;
    const std::size_t at = random() % text.size();
    text.replace(at, random() % 4, 1, letters[random() % letters.size()]);
    const std::string error = error_of([&] { parse(text); });
    if (error == "no error") continue;
    ++refused;
    ASSERT_THAT(error, ::testing::ContainsRegex("^s.yaml:[0-9]+: ")) << text;
  }
  EXPECT_GT(refused, 500);
}

}  // namespace gradgate::testing
