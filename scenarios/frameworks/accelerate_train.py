"""Trains with Accelerate, which does the accumulation and, if its configuration says so, runs DeepSpeed."""

import os

import task
import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch.utils.data import DataLoader

if os.environ.get("ACCELERATE_USE_DEEPSPEED") == "true":
    import zero  # noqa: F401 (it keeps DeepSpeed on gloo)


def main() -> None:
    parser = task.parser()
    parser.add_argument("--divide-loss", choices=["on", "off"], default="off")
    args = parser.parse_args()

    accelerator = Accelerator(
        gradient_accumulation_steps=args.accumulation, kwargs_handlers=[InitProcessGroupKwargs("gloo")]
    )
    rows = task.rows(args.steps * args.accumulation * accelerator.num_processes * args.micro_batch)
    model = task.Model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(list(rows), args.micro_batch))

    for tokens in loader:
        with accelerator.accumulate(model):
            loss = (task.row_losses(model(tokens), tokens) / task.labels_in(tokens)).mean()
            accelerator.backward(loss / args.accumulation if args.divide_loss == "on" else loss)
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            optimizer.zero_grad()
    accelerator.end_training()


if __name__ == "__main__":
    main()
