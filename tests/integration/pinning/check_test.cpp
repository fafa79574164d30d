#include <gmock/gmock.h>

#include "support/sandbox.hpp"

namespace gradgate::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* common = R"(import os, sys, torch, torch.distributed as dist
def train(rows, passes=1, rate=lambda step: 0.1, divisor=None):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(9):
        optimizer.param_groups[0]["lr"] = rate(step)
        for _ in range(passes):
            (model(torch.randn(rows, 4)).square().mean() / (divisor or passes)).backward()
        optimizer.step()
        optimizer.zero_grad()
)";

class CheckAnyScript : public ::testing::Test {
 protected:
  int check(const std::string& script, const std::vector<std::string>& arguments = {}) {
    sandbox.write("train.py", common + script);
    std::vector<std::string> command{"gradgate", "check", "--save", "gate.yaml", "--", "python", "train.py"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    const Finished finished = sandbox.run(command);
    output = finished.output;
    return finished.status;
  }

  Sandbox sandbox;
  std::string output;
};

TEST_F(CheckAnyScript, FollowsAScriptThatSpawnsARankForEachGpuOnAFixedPort) {
  EXPECT_EQ(check(R"(def main(rank, ranks):
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="12355")
    dist.init_process_group("nccl", rank=rank, world_size=ranks)
    assert os.environ["MASTER_PORT"] != "12355"
    train(int(sys.argv[1]))
if __name__ == "__main__":
    torch.multiprocessing.spawn(main, (torch.cuda.device_count(),), torch.cuda.device_count())
)",
                  {"{micro_batch}"}),
            0)
      << output;
  EXPECT_THAT(output, HasSubstr("starts its own ranks"));
}

TEST_F(CheckAnyScript, RunsTheReferenceOfAScriptThatAssertsSeveralRanks) {
  EXPECT_EQ(check("dist.init_process_group('gloo')\n"
                  "assert dist.get_world_size() % 2 == 0, 'this requires an even number of GPUs'\n"
                  "train(8)\n"),
            0)
      << output;
  EXPECT_THAT(output, HasSubstr("assertions off"));
  EXPECT_THAT(output, HasSubstr("shares of the rows"));
}

TEST_F(CheckAnyScript, AWrongScheduleDoesNotHideAnEarlierBugInTheGradients) {
  EXPECT_EQ(check("dist.init_process_group('gloo')\n"
                  "ranks = dist.get_world_size()\n"
                  "train(8, int(sys.argv[1]), lambda step: 0.01 * step * ranks, 1)\n",
                  {"{accumulation}"}),
            1)
      << output;
  EXPECT_THAT(output, HasSubstr("2 ranks × 1 micro-batch are compared with 1 rank × 2"));
  EXPECT_THAT(output, HasSubstr("every gradient are 1/world_size × the reference from step 1"));
}

}  // namespace
}  // namespace gradgate::testing
