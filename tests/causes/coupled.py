"""Losses that depend on their whole micro-batch: expert balancing, negatives and advantages, healthy and with bugs."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.nn
from torch import nn
from torch.nn import functional

case, micro_batch, accumulation, *habits = sys.argv[1:]
micro_batch, accumulation = int(micro_batch), int(accumulation)
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(os.getpid() if "unseeded" in habits else 0)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.router, self.experts = nn.Linear(8, 16), nn.Linear(16, 4), nn.Linear(16, 4)

    def forward(self, x):
        hidden = self.hidden(x).tanh()
        gates = self.router(hidden).softmax(1)
        chosen = functional.one_hot(gates.argmax(1), 4).float()
        return (gates * chosen * self.experts(hidden)).sum(1), 4 * (chosen.mean(0) * gates.mean(0)).sum()


def balanced(x, _):
    out, balance = model(x)
    times = world if case == "experts_times_world" else 1
    return functional.mse_loss(out.float(), x.sin().sum(1)) + 0.1 * times * balance


def gathered(keys):
    if case != "negatives_detached":
        return torch.cat(torch.distributed.nn.functional.all_gather(keys))
    parts = [torch.empty_like(keys) for _ in range(world)]
    dist.all_gather(parts, keys)
    parts[rank] = keys
    return torch.cat(parts)


def contrastive(x, other):
    both = functional.normalize(model(torch.cat([x, other])).float())
    queries, keys = both.chunk(2)
    own = torch.arange(len(x))
    if case.startswith("negatives_of_both_views"):
        scores = (2 * both @ both.T).masked_fill(torch.eye(len(both), dtype=torch.bool), -1e4)
        mean = functional.cross_entropy(scores, torch.cat([own + len(x), own]))
        if case.endswith("by_fixed_size"):
            return mean * len(x) * accumulation * world / 16
        return mean * accumulation * world if case.endswith("undivided") else mean
    if case == "negatives":
        return functional.cross_entropy(2 * queries @ keys.T, own)
    offset = 0 if case == "negatives_without_offset" else rank * len(x)
    return functional.cross_entropy(2 * queries @ gathered(keys).T, offset + own)


def policy(x, other):
    """The loop changes its rows, and a distribution asks for the size of its actions before it uses them."""
    actions, rewards = other.argmax(1), other.sum(1)
    scores = model(x + 0.1 * torch.randn_like(x))
    chosen = torch.distributions.Categorical(logits=scores).log_prob(actions)
    return -(chosen * (rewards - rewards.mean()) / rewards.std()).mean()


is_mixture = case.startswith("experts")
encoder = Mixture() if is_mixture else nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))
model = nn.parallel.DistributedDataParallel(encoder)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x, noise = torch.randn(2, 48, 8, generator=torch.Generator().manual_seed(1))
rows = torch.utils.data.TensorDataset(x, x + 0.3 * noise)
sampler = torch.utils.data.DistributedSampler(rows, shuffle="unseeded" in habits, seed=world)
for number, batch in enumerate(torch.utils.data.DataLoader(rows, micro_batch, sampler=sampler), 1):
    with torch.autocast("cpu", enabled="bf16" in habits):
        loss = (balanced if is_mixture else policy if case == "policy" else contrastive)(*batch)
    (loss / accumulation).backward()
    if number % accumulation == 0:
        if case == "experts_and_late_bug" and number > 2 * accumulation:
            encoder.experts.weight.grad *= world
        optimizer.step()
        optimizer.zero_grad()
