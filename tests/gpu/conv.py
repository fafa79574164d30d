"""An ordinary image training for GPUs, with cuDNN's default TF32 and its search for the fastest algorithm."""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser()
for name, value in {"micro-batch": 8, "accumulation": 1, "norm": "group", "precision": "fp32", "bug": "none"}.items():
    parser.add_argument(f"--{name}", type=type(value), default=value)
args = parser.parse_args()

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
torch.backends.cudnn.benchmark = True

layers = []
for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
    norm = nn.GroupNorm(4, outputs) if args.norm == "group" else nn.SyncBatchNorm(outputs)
    layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), norm, nn.ReLU(), nn.MaxPool2d(2)]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers, nn.Flatten(), nn.Linear(256, 10)).cuda())
optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)

data = torch.Generator().manual_seed(1)
for _ in range(5):
    rows = args.micro_batch * args.accumulation * world
    batch = torch.randn(rows, 3, 16, 16, generator=data), torch.randint(10, (rows,), generator=data)
    for images, labels in zip(*(part[rank::world].cuda().split(args.micro_batch) for part in batch)):
        with torch.autocast("cuda", torch.bfloat16, enabled=args.precision == "bf16"):
            loss = nn.functional.cross_entropy(model(images), labels)
        (loss if args.bug == "undivided" else loss / args.accumulation).backward()
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
