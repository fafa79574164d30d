"""An ordinary training: shuffled, unseeded, with dropout. It knows nothing of gradgate."""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=16)
parser.add_argument("--accum", type=int, default=1)
parser.add_argument("--forget-to-divide", action="store_true", help="a bug, for the gate to find")
args = parser.parse_args()

torch.distributed.init_process_group("gloo")
data = TensorDataset(torch.randn(4096, 8), torch.randint(4, (4096,)))
loader = DataLoader(data, args.batch, sampler=DistributedSampler(data, shuffle=True))
model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 4))
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters())

for index, (inputs, labels) in enumerate(loader, start=1):
    loss = nn.functional.cross_entropy(model(inputs), labels)
    (loss if args.forget_to_divide else loss / args.accum).backward()
    if index % args.accum == 0:
        optimizer.step()
        optimizer.zero_grad()
torch.distributed.destroy_process_group()
