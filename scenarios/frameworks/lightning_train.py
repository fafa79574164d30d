"""Trains with Lightning, which runs both passes and the clipping inside the optimizer's step."""

import lightning
import task
import torch
from torch.utils.data import DataLoader


class Learner(lightning.LightningModule):
    def __init__(self, average: str) -> None:
        super().__init__()
        self.model = task.Model()
        self.average = average

    def training_step(self, tokens: torch.Tensor) -> torch.Tensor:
        losses, labels = task.row_losses(self.model(tokens), tokens), task.labels_in(tokens)
        return (losses / labels).mean() if self.average == "rows" else losses.sum() / labels.sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-2)


def main() -> None:
    parser = task.parser()
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--average", choices=["rows", "tokens"], default="rows")
    args = parser.parse_args()

    rows = task.rows(args.steps * args.accumulation * args.devices * args.micro_batch)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=args.devices,
        strategy="ddp" if args.devices > 1 else "auto",
        accumulate_grad_batches=args.accumulation,
        gradient_clip_val=0.5,
        max_epochs=1,
        use_distributed_sampler=False,  # Lightning's own would shuffle on several devices and not on one.
        barebones=True,
    )
    own_rows = list(rows[trainer.global_rank :: args.devices])
    trainer.fit(Learner(args.average), DataLoader(own_rows, args.micro_batch))


if __name__ == "__main__":
    main()
