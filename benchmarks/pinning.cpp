// What pinning costs a grid that needs it, and one that does not. The optional argument is the folder that holds an
// earlier release's `gradgate`, and a second one is the number of rounds.

#include "measure.hpp"

namespace {

using namespace gradgate;

constexpr const char* training = R"(import sys, torch, torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

batch, accumulation, careless = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "careless"
dist.init_process_group("gloo")
torch.manual_seed(0)
data = TensorDataset(torch.randn(1024, 64), torch.randint(10, (1024,)))
if careless:
    torch.seed()
layers = [layer for _ in range(4) for layer in (nn.Linear(64, 64), nn.GELU(), nn.Dropout(0.1 * careless))]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers, nn.Linear(64, 10)))
optimizer = torch.optim.AdamW(model.parameters())
sampler = DistributedSampler(data, seed=dist.get_world_size() * accumulation * careless)
for number, (x, y) in enumerate(DataLoader(data, batch, sampler=sampler), 1):
    (nn.functional.cross_entropy(model(x), y) / accumulation).backward()
    if number % accumulation == 0:
        optimizer.step()
        optimizer.zero_grad()
)";

constexpr const char* scenario = R"(version: 1
name: pinning
subject: {command: "python train.py {micro_batch} {accumulation} {habits}", steps: 10}
params: {global_batch: 48, habits: seeded}
grid: {world_size: [1, 2], accumulation: [1, 2, 3, 4, 6, 8]}
)";

}  // namespace

int main(int argc, char** argv) {
  const gradgate::testing::Sandbox sandbox;
  sandbox.write("train.py", training);
  sandbox.write("gate.yaml", scenario);
  std::vector<bench::Contender> sides{{.name = "seeded, with no pins", .command = {"gradgate", "run", "gate.yaml"}},
                                      {.name = "unseeded, shuffled, with dropout",
                                       .command = {"gradgate", "run", "gate.yaml", "--set", "habits=careless"}}};
  if (argc > 1) {
    sides.push_back({.name = "seeded, by the earlier release",
                     .command = {fs::absolute(argv[1]) / "gradgate", "run", "gate.yaml", "--out", "earlier"}});
  }
  bench::take_turns(sandbox, sides, argc > 2 ? std::stoi(argv[2]) : 3);

  fmt::print("| 12 cells | wall seconds | CPU seconds |\n|---|---|---|\n");
  for (const auto& side : sides)
    fmt::print("| {} | {:.1f} | {:.1f} |\n", side.name, bench::median(side.seconds), bench::median(side.cpu_seconds));
  const auto print_ratio = [](const char* name, const auto& over, const auto& under) {
    fmt::print("| {} | {:.2f} | {:.2f} |\n", name, bench::median(over.seconds) / bench::median(under.seconds),
               bench::median(over.cpu_seconds) / bench::median(under.cpu_seconds));
  };
  print_ratio("ratio of pinned to seeded", sides[1], sides[0]);
  if (argc > 1) print_ratio("ratio of seeded to the earlier release", sides[0], sides[2]);
}
