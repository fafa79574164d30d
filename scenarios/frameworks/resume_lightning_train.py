"""Trains with Lightning, which saves after each epoch and after step 4, and goes on from its last checkpoint."""

import glob
import os

import lightning
import task
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning_train import Learner
from torch.utils.data import DataLoader


def main() -> None:
    parser = task.resume_parser()
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--limit", choices=["epochs", "steps"], default="epochs")
    args = parser.parse_args()

    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=args.devices,
        strategy="ddp",
        accumulate_grad_batches=args.accumulation,
        max_epochs=2,
        max_steps=args.steps if args.limit == "steps" else -1,
        callbacks=[ModelCheckpoint(args.out), ModelCheckpoint(args.out, every_n_train_steps=4)],
        logger=False,
        enable_progress_bar=False,
    )
    loader = DataLoader(list(task.rows(task.EPOCH)), args.micro_batch, shuffle=True)
    latest = max(glob.glob(f"{args.out}/*.ckpt"), key=os.path.getmtime) if args.resume else None
    trainer.fit(Learner("rows"), loader, ckpt_path=latest)
    trainer.save_checkpoint(f"{args.out}/final.ckpt")


if __name__ == "__main__":
    main()
