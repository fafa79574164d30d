"""A training as people write them, with one planted bug at a time. It knows nothing of gradgate.

An epoch is four steps of 24 rows. benchmarks/planted_bugs.cpp lists the bugs, and the layouts that they need.
"""

import argparse
import contextlib
import itertools
from collections.abc import Iterator

import torch
import torch.distributed as dist
from models import IGNORED, MODELS, rows_for
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.utils.data import DataLoader, DistributedSampler

parser = argparse.ArgumentParser()
for option in ("model", "optimizer", "wrapper", "precision", "habits", "bug"):
    parser.add_argument(f"--{option}")
parser.add_argument("--batch", type=int)
parser.add_argument("--accum", type=int)
args = parser.parse_args()
torch.backends.mkldnn.enabled = args.model != "lstm"  # On some CPUs oneDNN has no LSTM in bf16.
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
casual = args.habits == "casual"  # Unseeded, with dropout, and with another shuffle on one device.
Batch = list[Tensor]


def bug(name: str) -> bool:
    return args.bug == name


def summed(value: Tensor) -> Tensor:
    value = value.detach().clone()
    dist.all_reduce(value)
    return value


def make_model() -> tuple[nn.Module, nn.Module]:
    if not casual:
        torch.manual_seed(rank if bug("seed_by_rank_no_broadcast") else 0)
    model = MODELS[args.model](0.1 if casual else 0.0)
    if bug("layer_frozen_after_wrap"):
        model.first.weight.register_hook(torch.zeros_like)
    if bug("detached_body"):
        model.first.register_forward_hook(lambda _, __, output: output.detach() + 0 * output)
    if bug("centred_over_micro_batch"):
        model.first.register_forward_hook(lambda _, __, output: output - 0.1 * output.mean(0))
    if args.wrapper == "fsdp2":
        fully_shard(model, mesh=init_device_mesh("cpu", (ranks,)))
    if args.wrapper in ("ddp", "zero"):
        return model, nn.parallel.DistributedDataParallel(model)
    if args.wrapper == "by_hand" and not bug("seed_by_rank_no_broadcast"):
        for weight in model.parameters():
            dist.broadcast(weight.data, 0)
    return model, model


def make_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    weights = [
        w for name, w in model.named_parameters() if not (bug("tensor_not_in_optimizer") and name == "head.bias")
    ]
    rate = (0.05 if args.optimizer == "sgd" else 2e-3) * (ranks if bug("rate_times_ranks") else 1)
    options = {"lr": rate, "weight_decay": 0.0 if bug("weight_decay_lost") else 0.1}
    if args.optimizer == "sgd":
        options["momentum"] = 0.0 if bug("momentum_lost") else 0.9
    if bug("other_betas"):
        options["betas"] = (0.9, 0.95)
    if bug("other_epsilon"):
        options["eps"] = 1e-4
    kind = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW, "adagrad": torch.optim.Adagrad}[args.optimizer]
    return ZeroRedundancyOptimizer(weights, kind, **options) if args.wrapper == "zero" else kind(weights, **options)


def batches() -> Iterator[Batch]:
    rows = rows_for(args.model)
    sampler = DistributedSampler(rows, seed=rank if bug("ranks_shuffle_apart") else 0)
    if bug("every_rank_reads_shard_zero"):
        sampler.rank = 0
    own_shuffle = casual and ranks == 1
    size = args.batch * (ranks if bug("global_batch_on_each_rank") else 1)
    loader = DataLoader(rows, size, shuffle=own_shuffle, sampler=None if own_shuffle else sampler)
    for epoch in itertools.count():
        sampler.set_epoch(0 if bug("epoch_not_set") else epoch)
        yield from itertools.islice(loader, len(loader) - bug("last_batch_dropped"))


def divisor(window: list[Batch], labels: Tensor) -> Tensor:
    """What a micro-batch's summed loss is divided by, given that the ranks' gradients are averaged."""
    own = sum((each != IGNORED).sum() for _, each in window)
    total = summed(own) / ranks
    wrong = {
        "mean_of_means": (labels != IGNORED).sum() * len(window),
        "rank_local_token_count": own,
        "padding_counted": torch.tensor(labels.numel() * len(window)),
        "global_count_then_mean": total * ranks,
        "not_divided_by_accumulation": total / len(window),
        "divided_twice": total * len(window),
        "count_of_first_micro_batch": summed((window[0][1] != IGNORED).sum()) * len(window) / ranks,
        "count_off_by_one": total + 1 / ranks,
    }
    return wrong.get(args.bug, total)


def train_on(window: list[Batch]) -> Tensor:
    logged = torch.zeros(())
    for index, (inputs, labels) in enumerate(window):
        last = index == len(window) - 1
        if bug("labels_of_other_micro_batch"):
            labels = window[0][1]
        if bug("ignored_labels_trained"):
            labels = labels.clamp(min=0)
        if bug("zero_grad_every_micro_batch") or (bug("evaluation_clears_gradients") and step == 3 and last):
            optimizer.zero_grad()
        syncs = hasattr(wrapped, "no_sync") and last == bug("inverted_no_sync")
        with wrapped.no_sync() if syncs else contextlib.nullcontext():
            with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16" or bug("autocast_left_on")):
                logits = (model if bug("wrapper_bypassed") else wrapped)(inputs)
            smoothing = 0.1 if bug("smoothing_on_one_rank") and rank == 1 else 0.0
            loss = nn.functional.cross_entropy(
                logits.float().flatten(0, -2), labels.flatten(), reduction="sum", label_smoothing=smoothing
            ) / divisor(window, labels)
            penalty = 1e-3 * logits.float().square().mean() / (1 if bug("penalty_not_divided") else len(window))
            ((loss + penalty) * (0 if bug("last_micro_batch_lost") and last else 1)).backward()
        logged += loss.detach()
        if bug("steps_every_micro_batch") and not last:
            optimizer.step()
            optimizer.zero_grad()
        if bug("schedule_per_micro_batch") and not last:
            schedule.step()
    return summed(logged) / (1 if bug("logged_loss_summed") else ranks)


def reduce_by_hand() -> None:
    for name, weight in model.named_parameters():
        if bug("bias_not_reduced") and name == "head.bias":
            continue
        gradient = weight.grad.bfloat16() if bug("reduced_in_bf16") else weight.grad
        if bug("rank_zero_broadcast"):
            dist.broadcast(gradient, 0)
            continue
        dist.all_reduce(gradient, dist.ReduceOp.MAX if bug("reduced_by_max") else dist.ReduceOp.SUM)
        twice = bug("one_tensor_averaged_twice") and name == "first.weight"
        weight.grad = gradient.float() / (1 if bug("summed_not_averaged") else ranks * ranks if twice else ranks)
        if bug("shard_tail_dropped") and name == "head.weight":
            weight.grad.view(-1)[-3:] = 0


def clip() -> None:
    if bug("clip_by_shard_norm"):
        parts = [weight.grad.to_local() for weight in model.parameters()]
        scale = (0.2 / torch.cat([part.flatten() for part in parts]).norm()).clamp(max=1)
        for part in parts:
            part.mul_(scale)
    elif not bug("clip_skipped") and not (bug("clip_on_rank_zero") and rank > 0):
        nn.utils.clip_grad_norm_(model.parameters(), 0.2 * (ranks if bug("clip_limit_times_ranks") else 1))


model, wrapped = make_model()
optimizer = make_optimizer(model)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
stream = batches()
for step in range(1, 1000):
    window = [next(stream) for _ in range(args.accum)]
    loss = train_on([window[0]] * args.accum if bug("micro_batch_reused") else window)
    if bug("clip_before_reduction"):
        clip()
    if args.wrapper == "by_hand":
        reduce_by_hand()
    clip()
    if not (bug("update_skipped_once") and step == 3):
        optimizer.step()
    if bug("optimizer_state_reset") and step == 3:
        optimizer.state.clear()
    if bug("weights_rounded_to_bf16"):
        for weight in model.parameters():
            weight.data.copy_(weight.bfloat16())
    if not bug("gradients_never_cleared"):
        optimizer.zero_grad()
    for _ in range(ranks if bug("schedule_per_rank") else 1):
        schedule.step()
    if bug("left_in_eval_mode") and step == 2:
        model.eval()
    if rank == 0:
        print(f"step {step} loss {loss:.7f}")
