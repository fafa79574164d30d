"""Trains a mixture of experts that are split over the ranks, and kept in a list, in one tensor or in a DTensor."""

import task
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.nn.functional import all_reduce
from torch.distributed.tensor import DTensor, Shard, init_device_mesh

EXPERTS = 4

parser = task.parser()
parser.add_argument("--store", choices=["list", "stack", "dtensor"], default="list")
parser.add_argument("--divide-experts", choices=["on", "off"], default="on")
args = parser.parse_args()

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()


class Mixture(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(task.WIDTH, EXPERTS, bias=False)
        torch.manual_seed(1 + rank)  # Or each rank would draw the same experts.
        own = torch.randn(EXPERTS // ranks, task.WIDTH, task.WIDTH) / 4
        if args.store == "dtensor":
            own = DTensor.from_local(own, init_device_mesh("cpu", (ranks,)), [Shard(0)])
        self.experts = nn.ParameterList(map(torch.clone, own)) if args.store == "list" else nn.Parameter(own)

    def forward(self, rows: Tensor) -> Tensor:
        own = self.experts.to_local() if args.store == "dtensor" else torch.stack(list(self.experts))
        gates = torch.cat(task.gathered(self.router(rows).softmax(1))).chunk(ranks, 1)[rank]
        outputs = torch.einsum("ri,eio->reo", torch.cat(task.gathered(rows)), own).tanh()
        return all_reduce((gates[..., None] * outputs).sum(1)).chunk(ranks)[rank]


torch.manual_seed(0)
model = Mixture()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, foreach=False)
shape = (args.steps, ranks, args.micro_batch, task.WIDTH)
for rows in torch.randn(shape, generator=torch.Generator().manual_seed(1))[:, rank]:
    (model(rows) - rows).square().mean().backward()
    dist.all_reduce(model.router.weight.grad)
    for name, weight in model.named_parameters():
        if name.startswith("router") or args.divide_experts == "on":
            weight.grad /= ranks
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
