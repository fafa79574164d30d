"""A healthy training whose numbers come from Python. The tests change one line, and expect the gate to name it."""

import argparse

import torch
import torch.distributed as dist
from torch import nn

SHARPNESS = 1.5
WARM_UP_ROWS = 80

parser = argparse.ArgumentParser()
parser.add_argument("sizes", type=int, nargs=2)
parser.add_argument("--decay", type=float, default=0.01)
args = parser.parse_args()
micro_batch, accumulation = args.sizes
dist.init_process_group("gloo")
world = dist.get_world_size()
torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.layer, self.depth = nn.Linear(6, 6), depth

    def forward(self, x):
        hidden = torch.tanh(self.layer(x) * SHARPNESS)
        return x + hidden / self.depth


def make_optimizer(betas):
    groups = [{"params": [weight for weight in model.parameters() if weight.dim() == dim]} for dim in (2, 1)]
    return torch.optim.AdamW(groups, lr=peak, betas=betas, weight_decay=args.decay)


def warm_up(rows_seen, head_start=8, rows=WARM_UP_ROWS):
    return min(1, (rows_seen + head_start) / rows)


def get_batch():
    inputs = torch.randn(micro_batch, 6)
    return inputs, inputs.sin()


model = nn.parallel.DistributedDataParallel(nn.Sequential(Block(2), nn.Linear(6, 6)))
peak = 0.1
optimizer = make_optimizer((0.9, 0.95))
length = 4000 // (micro_batch * accumulation * world)
scheduler = None
seen = 0
torch.manual_seed(1 + dist.get_rank())
for _ in range(3):
    for group in [] if scheduler else optimizer.param_groups:
        group["lr"] = peak * warm_up(seen)
    for _ in range(accumulation):
        inputs, targets = get_batch()
        (nn.functional.mse_loss(model(inputs), targets) / accumulation).backward()
        seen += len(inputs) * world
    optimizer.step()
    optimizer.zero_grad()
    if scheduler:
        scheduler.step()
