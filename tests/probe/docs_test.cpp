#include "common/text.hpp"
#include "gated.hpp"

namespace gradgate::testing {
namespace {

std::vector<std::string> blocks_of(const std::string& page, const std::string& language) {
  const std::string fence = "```" + language + "\n";
  std::vector<std::string> blocks;
  for (auto at = page.find(fence); at != std::string::npos; at = page.find(fence, at + 1)) {
    const auto begin = at + fence.size();
    blocks.push_back(page.substr(begin, page.find("```", begin) - begin));
  }
  return blocks;
}

}  // namespace

TEST(Docs, TheExamplesOfYourTrainingRun) {
  const std::string page = read_file(source_path("docs/your-training.md"));
  const Sandbox sandbox;
  fs::copy_file(source_path("scenarios/example/train.py"), sandbox.path() / "train.py");
  sandbox.write("gate.yaml", blocks_of(page, "yaml").at(0));
  std::vector<std::size_t> cells;
  for (const auto& command : blocks_of(page, "sh")) {
    const auto finished = sandbox.run({"sh", "-ec", command});
    ASSERT_EQ(finished.status, 0) << finished.output;
    cells.push_back(sandbox.json("gradgate-out/report.json").at("cells").size());
  }
  EXPECT_THAT(cells, ::testing::ElementsAre(4, 3));
}

TEST(Docs, TheReadmeShowsTheExampleAndWhatItGives) {
  const std::string page = read_file(source_path("README.md"));
  const std::string script = read_file(source_path("scenarios/example/train.py"));
  EXPECT_THAT(script, ::testing::HasSubstr(blocks_of(page, "python").at(0)));

  const Sandbox sandbox;
  const auto finished = sandbox.run({"gradgate", "check", "--", "python", source_path("scenarios/example/train.py"),
                                     "--batch", "{micro_batch}", "--accum", "{accumulation}", "--forget-to-divide"});
  EXPECT_EQ(finished.status, 1);
  for (const auto& line : split(blocks_of(page, "text").at(0), '\n')) {
    EXPECT_THAT(finished.output, ::testing::HasSubstr(line));
  }
}

TEST(Docs, TheExampleFailsIfItsRanksShuffleApart) {
  std::string script = read_file(source_path("scenarios/example/train.py"));
  script.insert(script.find("shuffle=True"), "seed=torch.distributed.get_rank(), ");
  const Sandbox sandbox;
  sandbox.write("train.py", script);
  const Gated gated(sandbox, sandbox.write("gate.yaml", R"(
subject: {command: "python train.py --batch {micro_batch}", steps: 2}
params: {global_batch: 8}
grid: {world_size: [2]}
)"));
  EXPECT_EQ(gated.finished.status, 1);
  EXPECT_THAT(gated.cells[0]["explanation"], ::testing::HasSubstr("`DistributedSampler` with different seeds"));
}

}  // namespace gradgate::testing
