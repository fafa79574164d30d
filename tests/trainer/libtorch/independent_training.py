"""The built-in training once more, in plain PyTorch, one unpadded row at a time. It shares only weights and rows."""

import json
import math
import sys
from pathlib import Path

import torch
from torch import nn


class Linear(nn.Linear):
    def __init__(self, inputs, outputs, rank=0):
        super().__init__(inputs, outputs)
        self.adapted = rank > 0
        if self.adapted:
            self.lora_a = nn.Parameter(torch.empty(rank, inputs))
            self.lora_b = nn.Parameter(torch.empty(outputs, rank))

    def forward(self, x):
        weight = self.weight + self.lora_b @ self.lora_a if self.adapted else self.weight
        return x @ weight.T + self.bias


class Block(nn.Module):
    def __init__(self, params):
        super().__init__()
        width, rank = params["width"], params["lora_rank"] if params["lora"] else 0
        self.heads, self.causal = params["heads"], params["model"] == "causal"
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.value = Linear(width, width, rank), Linear(width, width, rank)
        self.key, self.output = Linear(width, width), Linear(width, width)
        self.up, self.down = Linear(width, 4 * width), Linear(4 * width, width)

    def forward(self, x):
        normed = self.attention_norm(x)
        q, k, v = (layer(normed).view(len(x), self.heads, -1) for layer in (self.query, self.key, self.value))
        scores = torch.einsum("ihd,jhd->hij", q, k) / math.sqrt(q.shape[-1])
        if self.causal:
            scores = scores + torch.full((len(x), len(x)), -math.inf).triu(1)
        x = x + self.output(torch.einsum("hij,jhd->ihd", scores.softmax(-1), v).flatten(1))
        return x + self.down(nn.functional.gelu(self.up(self.mlp_norm(x))))


class Model(nn.Module):
    def __init__(self, params):
        super().__init__()
        self.tokens = nn.Embedding(params["vocabulary"], params["width"])
        self.positions = nn.Embedding(params["sequence_length"], params["width"])
        self.blocks = nn.Sequential(*(Block(params) for _ in range(params["layers"])))
        self.final_norm = nn.LayerNorm(params["width"])

    def forward(self, tokens):
        x = self.blocks(self.tokens(tokens) + self.positions.weight[: len(tokens)])
        frozen_pad_row = self.tokens.weight[:1].detach()
        return self.final_norm(x) @ torch.cat([frozen_pad_row, self.tokens.weight[1:]]).T


def mean_loss(model, rows, smoothing):
    total = count = 0
    for row in rows:
        labels = torch.tensor(row["labels"])
        log_p = model(torch.tensor(row["inputs"])).log_softmax(-1)[labels >= 0]
        labels = labels[labels >= 0]
        losses = -(1 - smoothing) * log_p[range(len(labels)), labels] - smoothing * log_p.mean(-1)
        total += row["weight"] * losses.sum()
        count += row["weight"] * len(labels)
    return total / count


def rate_factor(params, done):
    warmup = params["warmup_steps"]
    if done < warmup:
        return (done + 1) / warmup
    progress = (done - warmup) / (params["steps"] - warmup)
    return {"constant": 1, "linear": 1 - progress, "cosine": math.cos(progress * math.pi / 2) ** 2}[params["schedule"]]


def train(training):
    params = training["params"]
    model = Model(params)
    assert set(training["weights"]) == set(model.state_dict())
    for name, parameter in model.named_parameters():
        parameter.data = torch.tensor(training["weights"][name]).view_as(parameter)
        parameter.requires_grad = not params["lora"] or "lora" in name or name == "tokens.weight"
    common = {"params": model.parameters(), "lr": params["learning_rate"], "weight_decay": params["weight_decay"]}
    optimizer = torch.optim.SGD(momentum=0.9, **common) if params["optimizer"] == "sgd" else torch.optim.AdamW(**common)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: rate_factor(params, done))
    smoothing = 0.1 if params["loss"] == "smoothed" else 0

    tokens_seen = 0
    for step, rows in enumerate(training["batches"], 1):
        optimizer.zero_grad()
        loss = mean_loss(model, rows, smoothing)
        loss.backward()
        tokens_seen += sum(len(row["inputs"]) for row in rows)
        metrics = {"loss": loss.item(), "learning_rate": schedule.get_last_lr()[0], "tokens_seen": tokens_seen}
        metrics["grad_norm"] = nn.utils.clip_grad_norm_(model.parameters(), params["max_grad_norm"]).item()
        optimizer.step()
        schedule.step()
        if step % params["eval_every"] == 0:
            metrics["eval_loss"] = mean_loss(model, training["evaluation"], smoothing).item()
        yield metrics


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    trainings = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps([list(train(training)) for training in trainings]))
