"""A tiny language model on padded rows, with one fault in how its loss is averaged or in one of its modules."""

import contextlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

case, micro_batch, accumulation, *habits = sys.argv[1:]
micro_batch, accumulation = int(micro_batch), int(accumulation)
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
is_split = world * accumulation > 1
torch.manual_seed(os.getpid() if "unseeded" in habits else 0)


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return functional.silu(x)

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0].sigmoid()


class Activation(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.faulty = faulty

    def forward(self, x):
        return Gate.apply(x) if self.faulty and case == "backward" and is_split else functional.silu(x)


class Block(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.faulty = faulty
        self.up, self.act, self.down = nn.Linear(16, 24), Activation(faulty), nn.Linear(24, 16)

    def forward(self, x):
        is_late = case == "late_norm" and step >= 2 and is_split
        centred = x - x.mean(0 if self.faulty and (case == "norm" or is_late) else -1, keepdim=True)
        return x + self.down(self.act(self.up(centred)))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(32, 16), nn.Linear(16, 32)
        self.blocks = nn.ModuleList(Block(faulty=n == 1) for n in range(3))

    def forward(self, ids):
        x = self.embed(ids)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=True) if "checkpointed" in habits else block(x)
        return self.head(x)


def collate(rows):
    ids = nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return {"input_ids": ids, "labels": ids.roll(-1, 1).masked_fill(ids.roll(-1, 1) * ids == 0, -100)}


def total(count):
    dist.all_reduce(count := count.clone())
    return count


def loss_of(logits, labels, window):
    summed = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
    own, on_rank = (labels != -100).sum(), sum((batch["labels"] != -100).sum() for batch in window)
    if case == "mean_of_means":
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten()) / accumulation
    if case == "summed_means":
        return summed / own
    if case == "rank_means":
        return summed / on_rank
    if case == "round_means":
        return summed * world / total(own) / accumulation
    if case == "one_term":
        return (logits[:, 0].square().mean(1) + (summed / own).expand(len(logits))).mean() / accumulation
    return summed * world / total(on_rank) * (1 + rank if case == "by_rank" else 1)


data = torch.Generator().manual_seed(1)
lengths = [3, 12, 5, 4, 11, 12, 2, 7] * 3
# The last place of each row is padding, so that no label wraps around.
rows = [functional.pad(torch.randint(1, 32, (n,), generator=data), (0, 1)) for n in lengths]
sampler = torch.utils.data.DistributedSampler(rows, shuffle="unseeded" in habits, seed=world)
batches = iter(torch.utils.data.DataLoader(rows, micro_batch, sampler=sampler, collate_fn=collate))
model = Model()
if "fsdp" in habits and world > 1:
    from torch.distributed.fsdp import fully_shard

    for module in [*model.blocks, model]:
        fully_shard(module)
else:
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
for step in range(3):  # noqa: B007
    window = [next(batches) for _ in range(accumulation)]
    for batch in window:
        if case == "dropped":
            optimizer.zero_grad()
        with torch.autocast("cpu") if "bf16" in habits else contextlib.nullcontext():
            logits = model(batch["input_ids"])
        loss_of(logits.float(), batch["labels"], window).backward()
    optimizer.step()
    optimizer.zero_grad()
