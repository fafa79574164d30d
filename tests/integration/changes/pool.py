"""Pools a transposed tensor. Compiled, its gradient goes to the wrong places (pytorch#197434)."""

import sys

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.head = nn.Linear(12, 12), nn.Linear(16, 3)

    def forward(self, images):
        features = self.mix(images)
        if sys.argv[2] == "transposed":
            features = features.transpose(2, 3)
        return self.head(nn.functional.adaptive_max_pool2d(features, 2).flatten(1))


torch.manual_seed(0)
model = torch.compile(Net(), disable=sys.argv[1] == "eager")
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for images, labels in zip(torch.randn(5, 8, 4, 12, 12), torch.randint(3, (5, 8))):
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    optimizer.zero_grad()
