"""The DeepSpeed engine and loop that the ZeRO and LoRA examples share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import deepspeed
import task
import torch

# On a CPU, DeepSpeed would spend a minute compiling an all-reduce of its own. This leaves it to gloo.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def parser() -> argparse.ArgumentParser:
    options = task.parser()
    options.add_argument("--zero", type=int, default=0)
    options.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    options.add_argument("--average", choices=["rows", "tokens"], default="rows")
    return options


def engine_for(model: torch.nn.Module, args: argparse.Namespace) -> Any:
    config = {
        "train_micro_batch_size_per_gpu": args.micro_batch,
        "gradient_accumulation_steps": args.accumulation,
        "gradient_clipping": 0.5,
        "bf16": {"enabled": args.precision == "bf16"},
        "zero_optimization": {
            "stage": args.zero,
            "reduce_bucket_size": 4096,
            "allgather_bucket_size": 4096,
            "stage3_param_persistence_threshold": 50,
            "stage3_gather_16bit_weights_on_model_save": True,
        },
    }
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=1e-3)
    return deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]


def train(model: torch.nn.Module, logits_of: Callable[[Any], torch.Tensor], args: argparse.Namespace) -> None:
    engine = engine_for(model, args)
    for tokens in task.batches(args, engine.global_rank, engine.world_size).flatten(0, 1):
        losses, labels = task.row_losses(logits_of(engine(tokens)), tokens), task.labels_in(tokens)
        engine.backward((losses / labels).mean() if args.average == "rows" else losses.sum() / labels.sum())
        engine.step()
    torch.distributed.destroy_process_group()
