"""A seeded DDP training that takes its batch and its accumulation in one of the ways that scripts do."""

import argparse

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=4)
parser.add_argument("--accum", type=int, default=1)
parser.add_argument("--divides", default="")
parser.add_argument("--spawn", type=int, default=0)
parser.add_argument("--same-rows", action="store_true")
args = parser.parse_args()


def train(rank=-1):
    dist.init_process_group("gloo", rank=rank, world_size=args.spawn or -1)
    rank, ranks = dist.get_rank(), dist.get_world_size()
    passes = args.accum // (ranks if "accum_by_ranks" in args.divides else 1)
    size = args.batch // (ranks if "batch_by_ranks" in args.divides else 1)
    size //= passes if "batch_by_passes" in args.divides else 1
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for rows in torch.randn(9, 64, 8):
        for inputs in rows[: passes * ranks * size].view(passes, ranks, size, 8)[:, 0 if args.same_rows else rank]:
            (model(inputs).square().mean() / passes).backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    if args.spawn:
        torch.multiprocessing.start_processes(train, nprocs=args.spawn, start_method="fork")
    else:
        train()
