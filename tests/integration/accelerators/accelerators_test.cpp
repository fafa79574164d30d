// Gates trainings that were written for Intel's GPUs and for XLA, on the CPU.

#include <fmt/format.h>

#include "common/text.hpp"
#include "gated.hpp"

namespace gradgate::testing {
namespace {

std::map<std::string, std::string> with_xla() {
  const auto prefix = made_environment("accelerators", "xla");
  return {{"PATH", fmt::format("{}/bin:{}/bin:{}", prefix, GRADGATE_BINARY_DIR, environment_variable("PATH"))},
          {"LD_LIBRARY_PATH", prefix + "/lib"}};
}

}  // namespace

TEST(Accelerators, IntelsGpus) {
  for (const Json& cell : gate_framework("xpu", 2, 13).cells) EXPECT_EQ(cell.at("coverage").at("placement"), "cpu");
}

TEST(Accelerators, XlaAgainstPlainPyTorch) { gate_framework("xla", 2, 13, 1, {}, with_xla()); }

TEST(Accelerators, XlaCompilesNoGraphForEachTensor) {
  const Sandbox sandbox;
  const Gated gated(sandbox, source_path("scenarios/frameworks/xla.yaml"), {"--only", "world_size=1,divide=once"},
                    with_xla());
  const auto log = sandbox.read("out/" + gated.cells.at(0).at("ranks").at(0).at("log").get<std::string>());
  const std::string_view words = "graphs compiled: ";
  EXPECT_LE(std::stoi(log.substr(log.rfind(words) + words.size())), 6) << "the script alone compiles 3";
}

}  // namespace gradgate::testing
