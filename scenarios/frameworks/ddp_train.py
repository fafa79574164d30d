"""Trains with DistributedDataParallel, on the mean loss of all tokens of a step."""

import contextlib

import task
import torch
import torch.distributed as dist


def main() -> None:
    parser = task.parser()
    parser.add_argument("--count-tokens", choices=["step", "micro-batch"], default="step")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    model = torch.nn.parallel.DistributedDataParallel(task.Model())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

    for step, micro_batches in enumerate(task.batches(args, rank, ranks), start=1):
        labels = task.labels_in(micro_batches).sum()
        dist.all_reduce(labels)
        logged = torch.zeros(())
        for index, tokens in enumerate(micro_batches, start=1):
            if args.count_tokens == "micro-batch":
                labels = task.labels_in(tokens).sum() * args.accumulation * ranks
            with contextlib.nullcontext() if index == args.accumulation else model.no_sync():
                loss = task.row_losses(model(tokens), tokens).sum() / labels
                (loss * ranks).backward()  # DDP averages over the ranks.
            logged += loss.detach()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        dist.all_reduce(logged)
        if rank == 0:
            print(f"step {step} loss {logged:.6f} grad_norm {norm:.6f}")


if __name__ == "__main__":
    main()
    dist.destroy_process_group()
