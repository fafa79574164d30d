#include "support/toy_gate.hpp"

namespace gradgate::testing {

using ::testing::HasSubstr;

TEST_F(ToyGate, ALoneBroadcastASlowExitAndACrashAreToldApartInPyTorch) {
  sandbox.write("train.py", R"(import atexit, sys, time
import torch
import torch.distributed as dist

trouble = sys.argv[1]
dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(3):
    if trouble == "broadcast" and step == 2 and rank == 0:
        dist.broadcast(torch.zeros(3), 0)
    if trouble == "crash" and step == 1 and rank == 1:
        raise KeyError("no such shard")
    optimizer.zero_grad()
    model(torch.randn(8, 4)[rank::size]).square().mean().backward()
    optimizer.step()
dist.destroy_process_group()
if trouble == "exit" and rank == 1:
    atexit.register(time.sleep, 300)
)");
  sandbox.write("toy.yaml", R"(
version: 1
subject: {command: "python train.py {trouble}"}
reference: {params: {trouble: none}}
params: {world_size: 2}
grid: {trouble: [broadcast, exit, crash]}
stall_timeout: 2
exit_timeout: 2
)");
  ASSERT_EQ(run(), 1) << output;
  const Json cells = report()["cells"];
  EXPECT_EQ(cells[0]["verdict"], "hang");
  EXPECT_THAT(cells[0]["explanation"], HasSubstr("rank 0 entered broadcast of fp32 [3] on cpu, at "));
  EXPECT_THAT(cells[0]["explanation"], HasSubstr("train.py:13; rank 1 entered all_reduce"));
  EXPECT_THAT(cells[0]["ranks"][0]["stack"], HasSubstr("train.py\", line 13"));
  EXPECT_THAT(cells[0]["ranks"][1]["stack"], HasSubstr("train.py\", line 17"));
  EXPECT_EQ(cells[1]["pattern"], "slow_exit");
  EXPECT_THAT(cells[1]["explanation"], HasSubstr("rank 1 had not left"));
  EXPECT_THAT(cells[2]["explanation"], HasSubstr("rank 1 failed first, in step 2"));
  EXPECT_THAT(cells[2]["explanation"], HasSubstr("KeyError: 'no such shard'"));
  EXPECT_THAT(survivors(), ::testing::IsEmpty());
}

}  // namespace gradgate::testing
