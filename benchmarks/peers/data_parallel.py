"""The quickstart's data-parallel cells as a project tests them in PyTorch: `data_parallel.py ACCUMULATION:LOSS…`.

It has the built-in trainer's model, optimizer and kind of data. The cell of one device stores its results, and every
other cell checks its losses, norms, gradients, parameters and replicas against them.
"""

import sys
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, LAYERS, LENGTH = 61, 32, 4, 2, 16
BATCH, STEPS, EVAL_EVERY, EVAL_ROWS = 16, 10, 5, 23


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        q, k, v = (
            part(normed).unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in (self.query, self.key, self.value)
        )
        x = x + self.output(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.mlp_norm(x))))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH, padding_idx=0), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))

    def forward(self, rows: Tensor) -> Tensor:
        return self.blocks(self.tokens(rows) + self.positions.weight[: rows.shape[1]]) @ self.tokens.weight.T


def ragged_rows(count: int) -> Tensor:
    return torch.randint(1, VOCABULARY, (count, LENGTH)) * (
        torch.arange(LENGTH) < torch.randint(2, LENGTH + 1, (count, 1))
    )


def summed_loss(model: nn.Module, rows: Tensor, kind: str) -> Tensor:
    rows = rows[:, : int(rows.count_nonzero(1).max())]
    logits, labels = model(rows)[:, :-1].flatten(0, 1), rows[:, 1:].flatten()
    if kind == "model":
        return functional.cross_entropy(logits, labels, ignore_index=0, reduction="sum")
    return -(logits.log_softmax(-1).gather(1, labels[:, None])[:, 0] * (labels > 0)).sum()


def total(value: Tensor) -> Tensor:
    dist.all_reduce(value)
    return value


def train(accumulation: int, kind: str) -> list[dict[str, Tensor]]:
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Model())
    batches, held_out = ragged_rows(STEPS * BATCH).split(BATCH), ragged_rows(EVAL_ROWS)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min((done + 1) / 2, (STEPS - done) / 8))
    records = []
    for step, batch in enumerate(batches, 1):
        labels = total(batch[rank::size, 1:].count_nonzero())
        loss = torch.zeros(())
        for index, rows in enumerate(batch[rank::size].chunk(accumulation), 1):
            with nullcontext() if index == accumulation else model.no_sync():
                share = summed_loss(model, rows, kind) / labels
                (share * size).backward()
            loss += share.detach()
        record = {f"gradient {name}": tensor.grad.clone() for name, tensor in model.named_parameters()}
        record |= {"loss": total(loss), "grad_norm": nn.utils.clip_grad_norm_(model.parameters(), 0.25)}
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        weights = record["parameters"] = nn.utils.parameters_to_vector(model.parameters()).detach()
        first_replica = weights.clone()
        dist.broadcast(first_replica, 0)
        assert torch.equal(weights, first_replica)
        if step % EVAL_EVERY == 0:
            with torch.no_grad():
                summed = total(summed_loss(model.module, held_out[rank::size], kind))
            record["eval_loss"] = summed / held_out[:, 1:].count_nonzero()
        records.append(record)
    return records


def main() -> None:
    dist.init_process_group("gloo")
    for cell in sys.argv[1:]:
        accumulation, kind = cell.split(":")
        records = train(int(accumulation), kind)
        reference = Path(f"reference-{kind}.pt")
        if dist.get_world_size() == 1 and accumulation == "1":
            torch.save(records, reference)
        elif dist.get_rank() == 0:
            torch.testing.assert_close(records, torch.load(reference), rtol=1e-3, atol=1e-3)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
