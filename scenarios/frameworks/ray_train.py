"""Trains with Ray Train, which starts its own workers."""

import argparse
import tempfile

import ray
import task
import torch
from ray import train
from ray.train.torch import TorchTrainer, prepare_model


def work(config: dict[str, argparse.Namespace]) -> None:
    args, context = config["args"], train.get_context()
    model = prepare_model(task.Model(), parallel_strategy="ddp" if args.reduce == "on" else None)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for micro_batches in task.batches(args, context.get_world_rank(), context.get_world_size()):
        for tokens in micro_batches:
            loss = (task.row_losses(model(tokens), tokens) / task.labels_in(tokens)).mean()
            (loss / args.accumulation).backward()
        optimizer.step()
        optimizer.zero_grad()


def main() -> None:
    parser = task.parser()
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--reduce", choices=["on", "off"], default="on")
    args = parser.parse_args()

    # Ray's sockets need a folder with a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        ray.init(
            "local", num_cpus=args.workers, include_dashboard=False, object_store_memory=80 << 20, _temp_dir=folder
        )
        TorchTrainer(
            work,
            train_loop_config={"args": args},
            scaling_config=train.ScalingConfig(num_workers=args.workers),
            run_config=train.RunConfig(storage_path=folder),
        ).fit()
        ray.shutdown()


if __name__ == "__main__":
    main()
