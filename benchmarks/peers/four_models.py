"""Four small trainings under DDP, with a small error that can be planted in the gradients of a split run."""

from __future__ import annotations

import argparse
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn

VOCABULARY, WIDTH, LENGTH = 50, 32, 12


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH)
        logits: Tensor = self.head(self.layers(self.tokens(tokens) + self.places.weight, mask, is_causal=True))
        return logits.flatten(0, 1)


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(self.tokens(tokens))[0])
        return logits.flatten(0, 1)


def conv() -> nn.Module:
    first = [nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(256, 32), nn.ReLU(), nn.Linear(32, 10))


def two_classes() -> nn.Module:
    """With BERT's small initial weights, the rows' gradients nearly cancel."""
    layers = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2)
    for layer in layers:
        nn.init.normal_(layer.weight, std=0.02)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1])


def text(rows: int) -> tuple[Tensor, Tensor]:
    tokens = torch.randint(8, (rows, LENGTH + 1)).cumsum(1) % VOCABULARY
    return tokens[:, :-1], tokens[:, 1:]


def images(rows: int) -> tuple[Tensor, Tensor]:
    labels = torch.randint(10, (rows,))
    return torch.randn(rows, 3, 16, 16) + 0.1 * labels[:, None, None, None], labels


def features(rows: int) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, WIDTH), torch.randint(2, (rows,))


MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[int], tuple[Tensor, Tensor]]]] = {
    "transformer": (Transformer, text),
    "conv": (conv, images),
    "lstm": (Lstm, text),
    "two_classes": (two_classes, features),
}


def plant(bug: str, model: nn.Module, step: int, seed: int) -> None:
    matrices = [weight for weight in model.parameters() if weight.dim() > 1]
    chosen = [matrices[seed % len(matrices)]] if bug == "one" else list(model.parameters())
    factor = {"none": 1, "all": 1.02, "one": 1.03, "late": 1.001 if step >= 50 else 1}[bug]
    for weight in chosen:
        if weight.grad is not None:
            weight.grad *= factor


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="bf16")
    parser.add_argument("--bug", choices=["none", "all", "one", "late"], default="none")
    for name in ("--seed", "--micro-batch", "--accumulation", "--steps"):
        parser.add_argument(name, type=int, required=True)
    args = parser.parse_args()

    torch.backends.mkldnn.enabled = args.model != "lstm"  # On some CPUs oneDNN has no LSTM in bf16.
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(args.seed)
    make_model, make_rows = MODELS[args.model]
    model = nn.parallel.DistributedDataParallel(make_model())
    optimizer = torch.optim.AdamW(model.parameters())
    data = [make_rows(ranks * args.accumulation * args.micro_batch) for _ in range(args.steps)]
    for step, rows in enumerate(data, 1):
        for inputs, labels in zip(*(part.chunk(ranks)[rank].chunk(args.accumulation) for part in rows)):
            with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bf16"):
                loss = nn.functional.cross_entropy(model(inputs), labels.flatten())
            (loss / args.accumulation).backward()  # type: ignore[no-untyped-call]
        if ranks * args.accumulation > 1:
            plant(args.bug, model, step, args.seed)
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
