"""On one rank a gather changes nothing, so both gradients should be the same. Needs no gate."""

import torch
import torch.distributed as dist
from torch.distributed.nn.functional import all_gather

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
weight = torch.zeros(2, 3, requires_grad=True)
transposed = torch.arange(6.0).view(3, 2).T
for name, result in (("plain", weight * 1), ("gathered", all_gather(weight)[0])):
    print(name, torch.autograd.grad(result, weight, transposed)[0].tolist())
