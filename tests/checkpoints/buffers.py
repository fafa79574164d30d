"""buffers.py BATCH ACCUMULATION CASE: five steps of a model that has the buffer or the average which CASE names."""

import copy
import random
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

batch, accumulation, case = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))
        self.norm = nn.BatchNorm1d(8, affine=False) if case == "batch_norm" else None
        self.register_buffer("mean", torch.zeros(8))
        self.register_buffer("cache", torch.zeros(1))
        self.register_buffer("least", torch.tensor(torch.inf))
        self.register_buffer("queue", torch.zeros(16, 8))

    def forward(self, x):
        if case == "batch_norm":
            self.norm(x)
        if case == "cache":
            self.cache = torch.arange(len(x) + rank).float()
        if case == "broadcast":
            self.mean.lerp_(x.mean(0), 0.5)
        if case == "each_pass":
            self.mean.lerp_(over_ranks(x.mean(0)), 0.5)
        if case == "observer":
            self.least.copy_(self.least.minimum(x.min()))
            dist.all_reduce(self.least, dist.ReduceOp.MIN)
        return self.layers(x)


def over_ranks(mean):
    dist.all_reduce(mean)
    return mean if case == "summed" else mean / ranks


torch.manual_seed(0)
net = Net()
model = nn.parallel.DistributedDataParallel(net, broadcast_buffers=case == "broadcast")
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
if case == "primed":
    get_optimizer_state_dict(model, optimizer)
average = []
if case.startswith("module") and (rank == 0 or case != "module_on_one_rank"):
    twin = copy.deepcopy(net)
    average = list(twin.parameters())
if case.startswith("list"):
    average = [weight.detach().clone() for weight in net.parameters()]

for step, rows in enumerate(torch.randn(5, accumulation, ranks, batch, 8)[:, :, rank]):
    for x in rows:
        (nn.functional.mse_loss(model(x), x.sin()) / accumulation).backward()
    if case in ("reduced", "summed", "unreduced"):
        net.mean.lerp_(rows.mean((0, 1)) if case == "unreduced" else over_ranks(rows.mean((0, 1))), 0.5)
    if case == "queue":
        dist.all_gather_into_tensor(net.queue, rows.flatten(0, 1))
    if case == "random":
        net.mean.copy_(over_ranks(torch.tensor([random.SystemRandom().gauss(0, 1) for _ in net.mean])))
    optimizer.step()
    optimizer.zero_grad()
    if case == "late_module" and step == 1:
        twin = copy.deepcopy(net)
        average = list(twin.parameters())
    for _ in range(accumulation if case.endswith("too_often") else 0 if case == "module_idle" and ranks > 1 else 1):
        for mean, weight in zip(average, net.parameters()):
            mean.data.lerp_(weight.data, 0.1)
dist.barrier()
