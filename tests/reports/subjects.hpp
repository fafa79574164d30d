#pragma once

#include "support/sandbox.hpp"

namespace gradgate::testing {

/// A scenario that needs no PyTorch. Of its cells three pass, one fails, one is a control, and one is skipped.
inline void write_logging_scenario(const Sandbox& box, const std::string& path) {
  box.write(path, R"(version: 1
name: toy
subject:
  command: sh train.sh {world_size} {bug} {seed}
  probe: false
params: {global_batch: 4, bug: none}
grid: {seed: [1, 2], world_size: [1, 2]}
exclude:
  - {seed: 2, world_size: 1}
include:
  - {seed: 3, world_size: 2, bug: new}
  - {seed: 4, world_size: 2, bug: known}
  - {seed: 1, world_size: 3}
expect:
  - {when: {bug: known}, verdict: mismatch}
)");
  box.write(fs::path(path).replace_filename("train.sh"), R"(echo "token ${MY_TOKEN:-}"
if [ "$1" -gt 1 ] && [ "$2" != none ]; then whole=2; else whole=4; fi
for step in 1 2 3; do echo "step $step loss $whole.000000"; done
)");
}

/// train.py: real data parallelism over gloo. With `--bug sum` it sums the ranks' gradients and does not average them.
inline void write_ddp_script(const Sandbox& box) {
  box.write("train.py", R"(import argparse
import socket

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--bug", default="none")
bug = parser.parse_args().bug
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
print("on", socket.gethostname(), flush=True)
torch.manual_seed(0)
model = torch.nn.Linear(5, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(3):
    inputs, targets = torch.randn(8, 5), torch.randn(8, 3)
    loss = torch.nn.functional.mse_loss(model(inputs[rank::ranks]), targets[rank::ranks])
    loss.backward()
    if bug == "hang" and step == 1 and ranks > 1 and rank == ranks - 1:
        dist.broadcast(torch.zeros(2), 0)
    if bug == "crash" and step == 1 and ranks > 1 and rank == ranks - 1:
        raise KeyError("labels")
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
        parameter.grad /= 1 if bug == "sum" else ranks
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
)");
}

}  // namespace gradgate::testing
