"""Trains with FSDP2, and keeps its checkpoints as one full state dict or as a sharded one."""

from __future__ import annotations

import os
from typing import Any

import task
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from fsdp_train import sharded
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict

FULL = StateDictOptions(full_state_dict=True)


def state_of(model: Any, optimizer: Any, step: int, options: StateDictOptions | None = None) -> dict[str, Any]:
    weights, moments = get_state_dict(model, optimizer, options=options)
    return {"model": weights, "optimizer": moments, "step": step}


def save(model: Any, optimizer: Any, step: int, folder: str, form: str) -> None:
    state = state_of(model, optimizer, step, FULL if form == "full" else None)
    if form == "sharded":
        dcp.save(state, checkpoint_id=folder)
    elif dist.get_rank() == 0:
        os.makedirs(folder, exist_ok=True)
        torch.save(state, f"{folder}/state.pt")


def load(model: Any, optimizer: Any, folder: str, form: str, forget: str) -> int:
    if form == "sharded":
        state = state_of(model, optimizer, 0)
        dcp.load(state, checkpoint_id=folder)
    else:
        state = torch.load(f"{folder}/state.pt")
    options = FULL if form == "full" else None
    set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"], options=options
    )
    if forget == "optimizer":
        optimizer.state.clear()
    return int(state["step"])


def main() -> None:
    parser = task.resume_parser()
    parser.add_argument("--state-dict", choices=["full", "sharded", "own-shard"], default="full")
    parser.add_argument("--forget", choices=["nothing", "optimizer"], default="nothing")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    model = sharded(task.Model(), "fsdp2")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    folder = f"{args.out}/latest"
    done = load(model, optimizer, folder, args.state_dict, args.forget) if args.resume else 0

    for step, micro_batches in enumerate(task.batches(args, dist.get_rank(), dist.get_world_size())[done:], done + 1):
        for tokens in micro_batches:
            loss = (task.row_losses(model(tokens), tokens) / task.labels_in(tokens)).mean()
            (loss / args.accumulation).backward()
        optimizer.step()
        optimizer.zero_grad()
        save(model, optimizer, step, folder, args.state_dict)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
