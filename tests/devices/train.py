"""A training with the usual boilerplate for GPUs, and a choice of ways to depend on one."""

import os
import sys

import torch
import torch.distributed as dist

habit, rows = sys.argv[1], int(sys.argv[2])
rank, world = int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"])
if habit == "guard" and torch.cuda.device_count() < 2:
    sys.exit(0)
if habit == "typo":
    sys.exit(torch.cuda.is_available().real // 0)

# With these two the reference needs no GPU, and trains another model if there is one.
device = "cuda" if habit not in ("split_only", "group_on_gpus") or torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
model = torch.nn.Linear(8, 4 if device == "cuda" else 2).to(device)
if world > 1 and (habit != "group_on_gpus" or device == "cuda"):
    dist.init_process_group("nccl")
    model = torch.nn.parallel.DistributedDataParallel(model, device_ids=[rank])
    if habit == "graph":
        torch.cuda.CUDAGraph()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.rand(3, world, rows, 8):
    loss = model(batch[rank].to(device)).square().mean()
    (loss * world if habit == "bug" else loss).backward()
    optimizer.step()
    optimizer.zero_grad()
