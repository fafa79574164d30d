// How runs are placed on GPUs. A mock of torch reports them, and the subject prints what it was given.

#include <gmock/gmock.h>
#include <unistd.h>

#include "support/sandbox.hpp"

namespace gradgate::testing {
namespace {

class MockedGpus : public ::testing::Test {
 protected:
  /// The cell at this world size.
  Json check(const std::string& gpus, const std::string& visible, int world_size, const std::string& keys,
             const std::string& nccl = "works") {
    sandbox.write("show.py", R"(
import os
names = "CUDA_VISIBLE_DEVICES LOCAL_RANK NCCL_HOSTID ACCELERATE_USE_CPU TORCH_NCCL_ASYNC_ERROR_HANDLING"
print("given", *(os.environ.get(name, "-") for name in names.split()))
print("step 1 loss 2.5\nstep 2 loss 1.5")
)");
    sandbox.write("gate.yaml", fmt::format("subject: {{command: 'python show.py {{micro_batch}}', probe: false{}}}\n"
                                           "params: {{global_batch: 6}}\ngrid: {{world_size: [{}]}}\n",
                                           keys, world_size));
    const Finished finished =
        sandbox.run({"gradgate", "run", "gate.yaml", "--cold"}, {{"PYTHONPATH", source_path("tests/devices/mock_gpus")},
                                                                 {"CUDA_VISIBLE_DEVICES", visible},
                                                                 {"MOCK_GPUS", gpus},
                                                                 {"MOCK_UUID", uuid},
                                                                 {"MOCK_NCCL", nccl}});
    EXPECT_NE(finished.status, 2) << finished.output;
    return last = sandbox.json("gradgate-out/report.json").at("cells").back();
  }

  std::string given_to(int rank) {
    const std::string log = sandbox.read("gradgate-out/" + last.at("ranks").at(rank).at("log").get<std::string>());
    return log.substr(0, log.find('\n'));
  }

  Sandbox sandbox;
  std::string uuid = std::to_string(::getpid());  // Claims hold for the whole machine.
  Json last;
};

TEST_F(MockedGpus, RanksGetGpusByUuidAndShareThemIfThereAreTooFew) {
  EXPECT_EQ(check("H100,H100", "1,0", 2, ", device: cuda")["coverage"]["placement"], "own-gpus");
  EXPECT_EQ(given_to(1), fmt::format("given GPU-{0}-1,GPU-{0}-0 1 - - 1", uuid));
  EXPECT_EQ(check("H100,H100", "0,1", 3, ", device: cuda")["coverage"]["placement"], "shared-nccl");
  for (int rank = 0; rank < 3; ++rank)
    EXPECT_EQ(given_to(rank), fmt::format("given GPU-{}-{} 0 gradgate-rank-{} - 1", uuid, rank % 2, rank));
  EXPECT_EQ(check("H100", "0", 2, ", gpus_per_rank: 1")["explanation"], "needs 2 GPUs, and this machine has 1");
}

TEST_F(MockedGpus, GlooStandsInWhereNcclCannotShare) {
  EXPECT_EQ(check("H100", "0", 2, ", device: cuda", "refuses")["coverage"]["placement"], "shared-gloo");
  EXPECT_EQ(check("A100 MIG 1g,A100 MIG 1g", "0,1", 2, ", device: cuda")["coverage"]["placement"], "shared-gloo");
  EXPECT_EQ(check("A100 MIG 1g,A100 MIG 1g", "0,1", 2, ", gpus_per_rank: 1")["verdict"], "skipped");
}

TEST_F(MockedGpus, AGpuThatOnlyTheEnvironmentNamesIsNone) {
  for (const char* visible : {"0", "NoDevFiles"}) {
    check("", visible, 2, "");
    EXPECT_EQ(given_to(1), fmt::format("given {} 1 - true 1", visible));
    EXPECT_EQ(check("", visible, 2, ", device: cuda")["explanation"], "needs 1 GPU, and this machine has 0");
  }
}

}  // namespace
}  // namespace gradgate::testing
