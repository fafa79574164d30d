"""A healthy decoder on padded rows. The tests change one line of it, and expect the gate to name that line."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

micro_batch, accumulation = map(int, sys.argv[1:])
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attend, self.mix = nn.LayerNorm(24), nn.Linear(24, 72), nn.Linear(24, 24)
        self.up, self.down = nn.Linear(24, 40), nn.Linear(40, 24)

    def forward(self, x, mask):
        normed = self.norm(x)
        q, k, v = self.attend(normed).unflatten(2, (3, 3, 8)).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(2, 3) / 8**0.5
        shares = scores.masked_fill(~mask, -torch.inf).softmax(3)
        heads = (shares @ v).transpose(1, 2)
        x = x + self.mix(heads.flatten(2))
        hidden = functional.gelu(self.up(x))
        return x + self.down(hidden)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(32, 24), nn.Linear(24, 32)
        self.blocks = nn.ModuleList([Block(), Block()])
        rates = 100.0 ** -torch.linspace(0, 1, 24)
        self.waves = (torch.arange(32)[:, None] * rates).sin()

    def forward(self, ids):
        places = torch.arange(ids.shape[1])
        mask = places[:, None] >= places
        x = self.embed(ids) + self.waves[places]
        for block in self.blocks:
            x = block(x, mask[None, None])
        return self.head(x)


def collate(rows):
    ids = nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return {"input_ids": ids, "labels": ids.masked_fill(ids == 0, -100)}


data = torch.Generator().manual_seed(1)
rows = [torch.randint(1, 32, (n,), generator=data) for n in [5, 14, 7, 6, 13, 15, 11, 12] * 2]
sampler = torch.utils.data.DistributedSampler(rows, shuffle=False)
batches = iter(torch.utils.data.DataLoader(rows, micro_batch, sampler=sampler, collate_fn=collate))
decoder = Decoder()
spread = 0.5
nn.init.normal_(decoder.embed.weight, std=spread)
model = nn.parallel.DistributedDataParallel(decoder)
momentum = 0.9
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=momentum)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
for _ in range(2):
    window = [next(batches) for _ in range(accumulation)]
    count = sum((batch["labels"][:, 1:] != -100).sum() for batch in window)
    dist.all_reduce(count)
    for batch in window:
        logits = model(batch["input_ids"])[:, :-1]
        labels = batch["labels"][:, 1:]
        summed = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
        loss = summed / count
        (loss * world).backward()
    for weight in model.parameters():
        torch.nan_to_num(weight.grad, out=weight.grad)
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()
