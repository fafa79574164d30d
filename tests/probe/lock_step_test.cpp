#include "gated.hpp"

namespace gradgate::testing {
namespace {

using ::testing::HasSubstr;

Gated gate_small_bugs(const std::string& rest, const std::string& subject = "",
                      const std::vector<std::string>& options = {}) {
  const Sandbox sandbox;
  sandbox.write("train.py", read_file(source_path("benchmarks/peers/four_models.py")));
  const auto scenario = sandbox.write("gate.yaml", R"(version: 1
reference: {params: {bug: none}}
subject:
  command: python train.py {model} --precision {precision} --bug {bug} --seed 2 --steps {steps}
           --micro-batch {micro_batch} --accumulation {accumulation}
)" + subject + rest);
  return {sandbox, scenario, options};
}

std::string deciding_look(const Json& cell) {
  for (const Json& look : cell.at("looks")) {
    if (look.at("decisive") == true) return look.at("kind");
  }
  return {};
}

}  // namespace

TEST(LockStep, SeesTwoPercentInBf16) {
  const Gated gated =
      gate_small_bugs(R"(params: {global_batch: 18, accumulation: 3, model: conv, precision: bf16, steps: 3}
grid: {bug: [none, all, one]})");
  const Json& healthy = gated.cell({{"bug", "none"}});
  EXPECT_EQ(healthy.at("verdict"), "pass") << gated.finished.output;
  EXPECT_EQ(deciding_look(healthy), "lock_step");
  EXPECT_LT(healthy.at("coverage").at("scale_error").get<double>(), 0.02);
  EXPECT_THAT(gated.cell({{"bug", "all"}}).at("explanation").get<std::string>(), HasSubstr("every gradient is 1.02"));
  EXPECT_THAT(gated.cell({{"bug", "one"}}).at("explanation").get<std::string>(),
              HasSubstr("only the gradient of `7.weight`"));
}

TEST(LockStep, JudgesARepeatOfTheReferenceThatRoundOffBlinds) {
  const Sandbox sandbox;
  sandbox.write("train.py", read_file(source_path("benchmarks/peers/four_models.py")));
  const Gated gated(sandbox, sandbox.write("gate.yaml", R"(subject:
  command: python train.py conv --seed 1 --steps 10 --micro-batch {micro_batch} --accumulation {accumulation}
params: {global_batch: 16}
grid: {accumulation: [1, 2]})"));
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
}

TEST(LockStep, AnUpdateThatIsRoundOffAtOneStepOnlyRaisesNoAlarm) {
  const Sandbox sandbox;
  // The keys' bias starts at zero and has no true gradient. The factor only makes the forward pass round otherwise.
  sandbox.write("train.py", R"(import sys, torch
torch.manual_seed(0)
model = torch.nn.MultiheadAttention(96, 2, batch_first=True)
optimizer = torch.optim.Adagrad(model.parameters(), lr=0.01, weight_decay=0.1)
for rows in torch.randn(4, 6, 5, 96):
    x = rows * (1 + 5e-4 * int(sys.argv[1]))
    with torch.autocast("cpu"):
        (model(x, x, x)[0] - rows).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad())");
  const Gated gated(sandbox, sandbox.write("gate.yaml", R"(subject: {command: "python train.py {rounds}"}
grid: {rounds: [1]}
reference: {params: {rounds: 0}}
thresholds: {samples: "off"}
lock_step: "on")"));
  EXPECT_EQ(gated.cells.at(0).at("verdict"), "pass") << gated.finished.output;
  EXPECT_TRUE(gated.cells.at(0).at("confirmation").is_null()) << gated.finished.output;
}

TEST(LockStep, WeightsThatDoNotFitLeadToALookInFullPrecision) {
  const Gated gated = gate_small_bugs(
      R"(params: {global_batch: 18, accumulation: 3, model: two_classes, precision: bf16, steps: 3}
grid: {bug: [none]}
)",
      "  record_limit: 0\n");
  const Json& cell = gated.cells.at(0);
  EXPECT_EQ(cell.at("verdict"), "pass") << gated.finished.output;
  EXPECT_EQ(deciding_look(cell), "full_precision");
  EXPECT_LT(cell.at("coverage").at("gradient_error").get<double>(), 1e-3);
  EXPECT_THAT(cell.at("warnings").dump(), HasSubstr("too large to keep"));
  EXPECT_THAT(cell.at("warnings").dump(), HasSubstr("other code than you run"));
}

TEST(LockStep, TheFlagAsksForItInFp32AndRefusesOtherWords) {
  const std::string params =
      "params: {global_batch: 18, accumulation: 3, model: two_classes, precision: fp32, steps: 2}\n"
      "grid: {bug: [none]}\n";
  EXPECT_EQ(deciding_look(gate_small_bugs(params, "", {"--lock-step", "on"}).cells.at(0)), "lock_step");
  EXPECT_THAT([&] { gate_small_bugs(params + "lock_step: always\n"); },
              ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("`auto`, `on` or `off`")));
}

}  // namespace gradgate::testing
