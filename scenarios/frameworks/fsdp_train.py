"""Trains with parameters, gradients and optimizer state sharded by FSDP."""

from typing import Any

import task
import torch
import torch.distributed as dist
from torch.distributed import fsdp
from torch.distributed.device_mesh import init_device_mesh


def sharded(model: task.Model, how: str) -> Any:
    if how.startswith("fsdp1"):
        return fsdp.FullyShardedDataParallel(
            model,
            auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy([task.Block]),
            device_id=torch.device("cpu"),
            use_orig_params=how != "fsdp1-flat",
        )
    if how == "fsdp2":
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        for module in (*model.blocks, model):
            fsdp.fully_shard(module, mesh=mesh)
    return model


def main() -> None:
    parser = task.parser()
    parser.add_argument("--shard", choices=["none", "fsdp2", "fsdp1", "fsdp1-flat"], default="fsdp2")
    parser.add_argument("--undo-average", choices=["on", "off"], default="on")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    model = sharded(task.Model(), args.shard)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

    for micro_batches in task.batches(args, rank, ranks):
        labels = task.labels_in(micro_batches).sum()
        dist.all_reduce(labels)
        for tokens in micro_batches:
            loss = task.row_losses(model(tokens), tokens).sum() / labels
            (loss * (ranks if args.undo_average == "on" else 1)).backward()
        if args.shard.startswith("fsdp1"):
            model.clip_grad_norm_(0.5)
        else:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
