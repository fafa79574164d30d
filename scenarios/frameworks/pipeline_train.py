"""Trains with the schedules of `torch.distributed.pipelining`. Each stage numbers its own layers from 0."""

import task
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import pipelining

MICRO_BATCHES = 4

parser = task.parser()
parser.add_argument("--schedule", default="GPipe")
parser.add_argument("--scale", choices=["on", "off"], default="on")
args = parser.parse_args()

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
count = 2 * ranks if args.schedule.startswith("Interleaved") and ranks > 1 else ranks
torch.manual_seed(0)
layers = [nn.Sequential(nn.Linear(task.WIDTH, task.WIDTH), nn.Tanh()) for _ in range(4)]
size = len(layers) // count
parts = {number: nn.Sequential(*layers[number * size :][:size]) for number in range(rank, count, ranks)}
optimizer = torch.optim.AdamW([weight for part in parts.values() for weight in part.parameters()], lr=1e-2)
if ranks > 1:
    stages = [pipelining.PipelineStage(part, number, count, torch.device("cpu")) for number, part in parts.items()]
    schedule = getattr(pipelining, f"Schedule{args.schedule}")(
        stages if count > ranks else stages[0], MICRO_BATCHES, nn.functional.mse_loss, scale_grads=args.scale == "on"
    )

for inputs, targets in torch.randn(args.steps, 2, args.micro_batch, task.WIDTH):
    if ranks == 1:
        nn.functional.mse_loss(parts[0](inputs), targets).backward()
    elif rank == 0:
        schedule.step(inputs)
    else:
        schedule.step(target=targets)
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
