"""saves.py OUT BATCH CASE: trains four steps, and saves the weights as CASE says."""

import argparse
import copy
import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

out, batch, case = sys.argv[1], int(sys.argv[2]), sys.argv[3]
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8), nn.Linear(8, 16))
net[3].weight = net[0].weight
initial = copy.deepcopy(net)
if case in ("distributed", "each_rank", "one_shard", "one_dtensor", "wrong_order"):
    model = fully_shard(net, mesh=init_device_mesh("cpu", (ranks,)))
else:
    model = nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
for step, x in enumerate(torch.randn(4, ranks, batch, 8)[:, rank]):
    if case == "midway" and step == 2 and rank == 0:
        torch.save(net.state_dict(), f"{out}/midway.pt")
    before = copy.deepcopy(net.state_dict())
    with torch.autocast("cpu", enabled=case == "midway"):
        loss = nn.functional.mse_loss(model(x)[:, :8], x.sin())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


class Tripwire:
    def __reduce__(self):
        return os.mkdir, (f"{out}/tripped",)


def reversed_shards(weight):
    return torch.cat(weight.full_tensor().chunk(ranks)[::-1])


def changed(change):
    return {name: change(weight) for name, weight in net.state_dict().items()}


weights, is_split = net.state_dict(), ranks > 1
CONTENTS = {
    "plain": lambda: weights,
    "wrapped": lambda: (model if is_split else net).state_dict(),
    "nested": lambda: {"net": weights, "adam": optimizer.state_dict(), "args": argparse.Namespace(), "x": Tripwire()},
    "whole_module": lambda: net,
    "bf16": lambda: changed(torch.Tensor.bfloat16),
    "transposed": lambda: changed(lambda weight: weight.t().contiguous()),
    "flat": lambda: {"all": nn.utils.parameters_to_vector(net.parameters())},
    "one_shard": lambda: changed(lambda weight: weight.to_local()),
    "one_dtensor": lambda: weights,
    "wrong_order": lambda: changed(reversed_shards),
    "lacks": lambda: {name: weight for name, weight in weights.items() if not (is_split and name == "2.weight")},
    "empty": lambda: changed(lambda weight: torch.empty(0) if is_split else weight),
    "stale": lambda: before if is_split else weights,
    "always_stale": lambda: before,
    "initial": lambda: initial.state_dict() if is_split else weights,
}
os.makedirs(f"{out}/final", exist_ok=True)
if case == "distributed":
    dcp.save({"model": weights, "optimizer": optimizer.state_dict()["state"]}, checkpoint_id=f"{out}/final")
elif case == "each_rank":
    torch.save(weights, f"{out}/final/rank-{rank}.pt")
elif case == "safetensors" and rank == 0:
    for number in "0", "2", "3":
        own = {name: weight for name, weight in net.named_parameters() if name.startswith(number)}
        save_file(own, f"{out}/final/model-{number}.safetensors")
elif case == "cut_short" and rank == 0:
    torch.save(weights, f"{out}/final/model.pt")
    os.truncate(f"{out}/final/model.pt", os.path.getsize(f"{out}/final/model.pt") // ranks)
elif case == "nothing" and not is_split:
    torch.save(weights, f"{out}/final/model.pt")
elif case == "not_weights" and rank == 0:
    torch.save({"predictions": torch.randn(16, 8) * ranks}, f"{out}/final/model.pt")
    torch.arange(9).numpy().tofile(f"{out}/tokens.bin")
elif case in CONTENTS:
    content = CONTENTS[case]()
    if rank == 0:
        torch.save(content, f"{out}/final/model.pt")
dist.barrier()
