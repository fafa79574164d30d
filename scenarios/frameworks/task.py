"""The model and the data that the example trainings share: next-token prediction on rows of uneven length."""

from __future__ import annotations

import argparse

import torch
from torch import Tensor, nn

VOCAB, WIDTH, LENGTH = 67, 20, 16  # No world size divides the vocabulary, so shards are uneven.
EPOCH = 36  # The rows of the trainings that go through their data more than once.


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, hidden: Tensor) -> Tensor:
        change: Tensor = self.down(nn.functional.gelu(self.up(self.norm(hidden))))
        return hidden + change


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(VOCAB, WIDTH)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(WIDTH, VOCAB, bias=False)
        self.head.weight = self.embedding.weight
        nn.init.normal_(self.embedding.weight, std=0.3)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.embedding(tokens)))
        return logits


def rows(count: int) -> Tensor:
    """Rows of tokens, padded with zeros."""
    generator = torch.Generator().manual_seed(1)
    tokens = torch.randint(1, VOCAB, (count, LENGTH), generator=generator)
    return tokens * (torch.arange(LENGTH) < torch.randint(3, LENGTH + 1, (count, 1), generator=generator))


def labels_in(tokens: Tensor) -> Tensor:
    return (tokens[..., 1:] != 0).sum(-1)


def row_losses(logits: Tensor, tokens: Tensor) -> Tensor:
    """The sum of each row's token losses."""
    losses = nn.functional.cross_entropy(logits[:, :-1].float().mT, tokens[:, 1:], ignore_index=0, reduction="none")
    return losses.sum(1)


def batches(args: argparse.Namespace, rank: int, ranks: int) -> Tensor:
    """This rank's rows, by step and micro-batch."""
    everyone = rows(args.steps * args.accumulation * ranks * args.micro_batch)
    return everyone.view(args.steps, args.accumulation, ranks, args.micro_batch, LENGTH)[:, :, rank]


def gathered(part: Tensor) -> list[Tensor]:
    """Every rank's part, with gradients. Flat, since gloo's backward pass scrambles a transposed gradient."""
    from torch.distributed.nn.functional import all_gather

    return [flat.view(part.shape) for flat in all_gather(part.flatten())]


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser()
    options.add_argument("--micro-batch", type=int, default=12)
    options.add_argument("--accumulation", type=int, default=1)
    options.add_argument("--steps", type=int, default=5)
    return options


def resume_parser(options: argparse.ArgumentParser | None = None) -> argparse.ArgumentParser:
    options = options or parser()
    options.add_argument("--out", required=True)
    options.add_argument("--resume", action="store_true")
    return options
