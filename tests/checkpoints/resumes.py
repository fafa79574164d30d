"""resumes.py OUT BATCH CASE HABIT: ten steps in epochs of four, each with a checkpoint. CASE is what goes wrong."""

import copy
import multiprocessing
import os
import sys
from itertools import islice

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

out, batch, case, habit = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]
rows = torch.randn(48, 8, generator=torch.Generator().manual_seed(1))


def build():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(0.3 * (habit == "dropout")), nn.Linear(16, 1))
    model = nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    return model, {
        "model": net,
        "average": copy.deepcopy(net).requires_grad_(False),
        "optimizer": optimizer,
        "schedule": torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step)),
        "scaler": torch.amp.GradScaler("cpu", init_scale=4, growth_interval=2),
    }


def load(parts):
    steps = sorted(int(name[5:-3]) for name in os.listdir(out) if name.startswith("step-"))
    if not steps or case == "never_loads":
        return 0
    step = steps[-2 if case == "older" else -1]
    saved = torch.load(f"{out}/step-{step}.pt")
    if case == "no_bias":
        saved["model"]["3.bias"] = parts["model"][3].bias
    if case == "halved_moments":
        for state in saved["optimizer"]["state"].values():
            state["exp_avg"] /= 2
    if case == "crashes":
        raise KeyError("the checkpoint has no sampler")
    for name, part in parts.items():
        if case != f"no_{name}":
            part.load_state_dict(saved[name])
    return step


def batches(done):
    seed = dist.get_world_size() if habit == "rows_by_layout" else 0
    sampler = DistributedSampler(rows, seed=seed + (done > 0 and case == "other_seed"))
    loader = DataLoader(rows, batch, sampler=sampler)
    first, skipped = divmod(done - (done > 0 and case == "rewinds"), 4)
    for epoch in range(first, 4):
        sampler.set_epoch(0 if epoch == first and case == "first_epoch" else epoch)
        yield from islice(loader, skipped if epoch == first else 0, None)


def train(last=10, fails_at=None):
    model, parts = build()
    done = load(parts)
    dist.barrier()
    for step, x in zip(range(done + 1, last + 1), batches(done)):
        loss = nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
        parts["scaler"].scale(loss * (dist.get_world_size() if case == "late_sum" and step > 6 else 1)).backward()
        parts["scaler"].step(parts["optimizer"])
        parts["scaler"].update()
        parts["schedule"].step()
        parts["optimizer"].zero_grad()
        for mean, weight in zip(parts["average"].parameters(), model.parameters()):
            mean.lerp_(weight.detach(), 0.5)
        if step == fails_at:
            os._exit(1)
        if dist.get_rank() == 0 and case != "never_saves" and (fails_at is None or step <= 6):
            torch.save({name: part.state_dict() for name, part in parts.items()}, f"{out}/step-{step}.pt")
    dist.barrier()


def start(store, **options):
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group(
        "gloo", f"file://{out}/{store}-{ranks}-{os.environ['MASTER_PORT']}", rank=rank, world_size=ranks
    )
    if habit == "rebuilds":
        train(last=6)
    train(**options)


if habit == "restarts":
    for store, fails_at in ("first", 8), ("second", None):
        child = multiprocessing.get_context("fork").Process(target=start, args=(store,), kwargs={"fails_at": fails_at})
        child.start()
        child.join()
    sys.exit(child.exitcode)
start("only")
