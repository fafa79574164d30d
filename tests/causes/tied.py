"""A healthy model whose head is tied to its embedding."""

import sys

import torch
from torch import nn

micro_batch = int(sys.argv[1])
torch.manual_seed(0)
embed, head = nn.Embedding(32, 24), nn.Linear(24, 32, bias=False)
head.weight = embed.weight
model = nn.Sequential(embed, head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for ids in torch.randint(32, (2, micro_batch, 6), generator=torch.Generator().manual_seed(1)):
    nn.functional.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten()).backward()
    optimizer.step()
    optimizer.zero_grad()
