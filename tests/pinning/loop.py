"""What the unseeded trainings of this folder share. Each is run as `FILE HABIT BUG MICRO_BATCH ACCUMULATION`."""

import os
import sys
from itertools import count, islice

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

HABIT, BUG, BATCH, ACCUMULATION = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

X = torch.randn(48, 6, generator=torch.Generator().manual_seed(0))
Y = torch.arange(48) % 3
DATA = TensorDataset(X, Y)


def has(bug):
    """Only a run on several ranks has the bug."""
    return bug == BUG and RANKS > 1


def network(*middle):
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.Tanh(), nn.Linear(8, 3))


def replicated(model):
    if not dist.is_initialized():
        dist.init_process_group("gloo")
    return nn.parallel.DistributedDataParallel(model)


def epochs(dataset=DATA, kind=DataLoader, **options):
    sampler = DistributedSampler(dataset, RANKS, RANK) if RANKS > 1 and not has("no_sampler") else None
    rows = BATCH * RANKS if has("batch_not_divided") else BATCH
    loader = kind(dataset, rows, sampler=sampler, shuffle=RANKS == 1, **options)
    for epoch in count():
        if sampler is not None and not has("no_set_epoch"):
            sampler.set_epoch(epoch)
        yield from islice(loader, len(loader) - 1) if has("last_batch_dropped") else loader


def scaled(loss):
    return loss if BUG == "undivided" else loss / ACCUMULATION


def fit(model, losses):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
    for number, loss in enumerate(losses, 1):
        scaled(loss).backward()
        if number % ACCUMULATION == 0:
            optimizer.step()
            optimizer.zero_grad()
