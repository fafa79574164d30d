"""A healthy classifier whose head starts at zero, so that every micro-batch has the same first loss."""

import sys

import torch
import torch.distributed as dist
from torch import nn

micro_batch, accumulation = map(int, sys.argv[1:])
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(6, 12), nn.Linear(12, 5)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    def forward(self, x):
        hidden = self.body(x).tanh()
        logits = self.head(hidden)
        return logits  # noqa: RET504


model = nn.parallel.DistributedDataParallel(Classifier())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
rows = torch.randn(16, 6, generator=torch.Generator().manual_seed(1))
for window in rows.view(2, accumulation, world, micro_batch, 6):
    for x in window[:, rank]:
        loss = nn.functional.cross_entropy(model(x), x[:, :5].argmax(1))
        (loss / accumulation).backward()
    optimizer.step()
    optimizer.zero_grad()
