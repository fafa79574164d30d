// Gates scenarios/frameworks/hf_train.py live under released versions of Transformers. The verdicts in expected.tsv
// come from the full gradient tensors of both runs.

#include <fmt/format.h>

#include <regex>

#include "common/text.hpp"
#include "gated.hpp"

namespace gradgate::testing {
namespace {

using ::testing::HasSubstr;

/// The main environment has this release.
std::map<std::string, std::string> with_release(const std::string& name) {
  return name == "5.17.0" ? std::map<std::string, std::string>{} : environment_of("releases", name);
}

struct Pair {
  Json params;
  std::string verdict;
  std::string first_bad_step;
};

std::vector<Pair> pairs_of(const std::string& release) {
  std::vector<Pair> pairs;
  for (const auto& line : split(read_file(source_path("tests/integration/releases/expected.tsv")), '\n')) {
    const auto columns = split(line, '\t');
    std::smatch name;
    if (columns.size() < 7 || columns[0] != release) continue;
    if (!std::regex_match(columns[3], name, std::regex(R"(.*/(\w+)(-unaveraged)?-w(\d)-a(\d))"))) {
      throw std::runtime_error("cannot read " + line);
    }
    const Json params{{"case", name.str(1)},
                      {"average", name[2].matched ? "off" : "on"},
                      {"world_size", std::stoi(name.str(3))},
                      {"accumulation", std::stoi(name.str(4))}};
    pairs.push_back({params, columns[5], columns[6]});
  }
  return pairs;
}

/// A scenario with one cell a pair, and no threshold. Its `expect` entries hold each verdict and first bad step.
std::string scenario_of(const std::vector<Pair>& pairs) {
  Json cells = Json::array();
  Json expected = Json::array();
  for (const auto& [params, verdict, step] : pairs) {
    cells.push_back(params);
    if (verdict != "pass")
      expected.push_back({{"when", params}, {"verdict", verdict}, {"step", std::stoi(step)}, {"why", "a known bug"}});
  }
  return fmt::format(R"(version: 1
name: release
subject:
  command: python hf_train.py --out {{out}} --micro-batch {{micro_batch}} --accumulation {{accumulation}}
           --average-tokens {{average}}
  cwd: {}
  when:
    - {{if: {{case: plain}}, args: [--model, plain, --padding, none]}}
    - {{if: {{case: short}}, args: [--model, plain, --padding, none, --rows, "56", --steps, "6"]}}
    - {{if: {{case: custom}}, args: [--model, plain, --loss, custom]}}
    - {{if: {{case: bf16}}, args: [--bf16]}}
params: {{global_batch: 16}}
reference: {{params: {{average: "on"}}}}
include: {}
expect: {}
)",
                     Json(source_path("scenarios/frameworks").string()).dump(), cells.dump(), expected.dump());
}

Gated gate_release(const std::string& release, std::size_t count) {
  const Sandbox sandbox;
  const auto pairs = pairs_of(release);
  const auto env = with_release(release);
  const auto version =
      sandbox.run({"python", "-c", "import importlib.metadata as m; print(m.version('transformers'))"}, env);
  EXPECT_EQ(trim(version.output), release);
  Gated gated(sandbox, sandbox.write("release.yaml", scenario_of(pairs)), {}, env);
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  EXPECT_EQ(gated.cells.size(), count);
  for (const auto& pair : pairs) {
    const Json& cell = gated.cell(pair.params);
    EXPECT_EQ(cell.at("verdict"), pair.verdict) << cell.at("id");
    fmt::print("{} {} {} {} gradients used {:.2g}\n", release, cell.at("id").dump(), cell.at("verdict").dump(),
               cell.value("pattern", Json()).dump(),
               number_from_json(cell.at("metrics").at("gradients").at("threshold_used")));
  }
  return gated;
}

Gated gate_custom_loss(const std::string& release) {
  const Sandbox sandbox;
  return {sandbox,
          source_path("scenarios/frameworks/transformers.yaml"),
          {"--only", "loss=custom,world_size=2"},
          with_release(release)};
}

}  // namespace

TEST(Releases, Transformers4452) { gate_release("4.45.2", 6); }

TEST(Releases, Transformers4462) {
  const auto gated = gate_release("4.46.2", 6);
  EXPECT_EQ(gated.cell({{"case", "llama"}, {"world_size", 2}, {"accumulation", 1}}).at("pattern"), "replicas");
}

TEST(Releases, Transformers4481) { gate_release("4.48.1", 9); }

TEST(Releases, Transformers4490) { gate_release("4.49.0", 9); }

TEST(Releases, Transformers5170) { gate_release("5.17.0", 14); }

TEST(Releases, TheTrainerScenarioFailsUnder4481AndPassesUnder4490) {
  const auto broken = gate_custom_loss("4.48.1");
  EXPECT_EQ(broken.finished.status, 1) << broken.finished.output;
  EXPECT_EQ(broken.cells.size(), 2);
  for (const Json& cell : broken.cells) {
    EXPECT_NEAR(cell.at("first_divergence").at("ratio").get<double>(), 0.5, 1e-3);
    EXPECT_THAT(cell.at("explanation").get<std::string>(), HasSubstr("1/world_size"));
  }
  const auto fixed = gate_custom_loss("4.49.0");
  EXPECT_EQ(fixed.finished.status, 0) << fixed.finished.output;
}

TEST(Releases, TheBugOf4481ShrinksToTwoRanksAndOneStep) {
  const Sandbox sandbox;
  const auto env = with_release("4.48.1");
  const std::string scenario = source_path("scenarios/frameworks/transformers.yaml");
  ASSERT_EQ(sandbox.run({"gradgate", "run", scenario, "--only", "loss=custom,world_size=4,accumulation=4"}, env).status,
            1);
  const auto shrunk = sandbox.run({"gradgate", "repro", "gradgate-out", "--shrink", "--root", source_path("")}, env);
  ASSERT_EQ(shrunk.status, 1) << shrunk.output;
  const Gated gated(sandbox, sandbox.path() / "shrunk.yaml", {}, env);
  const Json& cell = gated.cell({{"world_size", 2}, {"accumulation", 1}, {"steps", 1}, {"loss", "custom"}});
  EXPECT_THAT(cell.at("explanation").get<std::string>(), HasSubstr("1/world_size"));
}

TEST(Releases, ABaselineFrom4490CatchesTheChangeIn5170) {
  const Sandbox sandbox;
  const auto scenario = source_path("scenarios/frameworks/transformers.yaml");
  const std::string only = "loss=model,world_size=1,accumulation=4";
  ASSERT_EQ(Gated(sandbox, scenario, {"--only", only}, with_release("4.49.0")).finished.status, 0);
  ASSERT_EQ(sandbox.run({"gradgate", "baseline", "out", "-o", "old.json"}).status, 0);
  const Gated gated(sandbox, scenario, {"--only", only, "--baseline", "old.json"});
  EXPECT_EQ(gated.finished.status, 1);
  // The releases' own logs start at 5.1941 and 5.5523: 6.5% of the new loss, and 6.9% of the baseline's.
  EXPECT_NEAR(gated.cells.at(0).at("first_divergence").at("ratio").get<double>(), 5.5523 / 5.1941, 1e-4);
  EXPECT_THAT(gated.cells.at(0).at("explanation").get<std::string>(), HasSubstr("+6.9% at step 1"));
  EXPECT_THAT(gated.finished.output, HasSubstr("transformers is 5.17.0 here, and was 4.49.0"));
}

TEST(Releases, EveryPatchFitsTheOldestAndTheNewest) {
  const Sandbox sandbox;
  for (const char* name : {"oldest", "newest"}) {
    const auto doctor = sandbox.run({"gradgate", "doctor"}, with_release(name));
    EXPECT_THAT(doctor.output, HasSubstr("these features fit")) << name;
    EXPECT_THAT(doctor.output, ::testing::Not(HasSubstr("does not fit"))) << name;
  }
}

struct Framework {
  const char* name;
  int healthy;
  int tensors;
  int controls = 1;
};

class Newest : public ::testing::TestWithParam<Framework> {};

TEST_P(Newest, PassesTheHealthyCellsAndCatchesTheControls) {
  const auto& [name, healthy, tensors, controls] = GetParam();
  gate_framework(name, healthy, tensors, controls, {}, with_release("newest"));
}

INSTANTIATE_TEST_SUITE_P(Releases, Newest,
                         ::testing::Values(Framework{"ddp", 6, 13}, Framework{"fsdp1", 4, 13},
                                           Framework{"fsdp2", 6, 13}, Framework{"tensor_parallel", 4, 13},
                                           Framework{"pipeline", 4, 8}, Framework{"sequences", 2, 4, 2},
                                           Framework{"accelerate", 8, 13}, Framework{"transformers", 12, 21}),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(Releases, ExpertsAndResumesPassUnderTheNewest) {
  const Sandbox sandbox;
  const auto env = with_release("newest");
  for (const std::string name : {"experts", "resume_fsdp2"}) {
    const Gated gated(sandbox, source_path("scenarios/frameworks/" + name + ".yaml"), {}, env);
    EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  }
}

TEST(Releases, TheSecondFsdpOfPyTorch25RunsOnTheCpu) {
  const Sandbox sandbox;
  sandbox.write("train.py", R"(import sys, torch, torch.distributed as dist
from torch.distributed._composable.fsdp import fully_shard
dist.init_process_group("nccl")
torch.cuda.set_device(rank := dist.get_rank())
torch.manual_seed(0)
model = fully_shard(torch.nn.Linear(8, 4).cuda())
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for batch in torch.rand(3, dist.get_world_size(), int(sys.argv[1]), 8):
    model(batch[rank].cuda()).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
)");
  sandbox.write("gate.yaml",
                "subject: {command: 'python train.py {micro_batch}', device: cpu}\n"
                "params: {global_batch: 8}\ngrid: {world_size: [2]}\n");
  const Gated gated(sandbox, sandbox.path() / "gate.yaml", {}, with_release("oldest"));
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
}

TEST(Releases, TheProbeRunsInPython39WithPyTorch25) {
  const Sandbox sandbox;
  const Gated gated(sandbox, source_path("scenarios/frameworks/ddp.yaml"), {}, with_release("oldest"));
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  EXPECT_THAT(sandbox.json("out/report.json").at("environment").dump(), HasSubstr("\"3.9."));
}

}  // namespace gradgate::testing
