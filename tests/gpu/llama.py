"""An ordinary training for GPUs: NCCL, a Llama in plain PyTorch, and DDP or FSDP2. It prints the time of its steps."""

import argparse
import os
import statistics
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

# Width, the feed-forward layer's width, layers, heads, heads of keys, and vocabulary. The last is Llama 3.2 1B's.
SIZES = {"tiny": (64, 192, 2, 4, 2, 256), "1b": (2048, 8192, 16, 32, 8, 128256)}
HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


def rotated(x):
    rates = 1e4 ** -torch.linspace(0, 1, x.size(-1) // 2, device=x.device)
    angles = torch.arange(x.size(-2), device=x.device)[:, None] * rates
    cos, sin, (left, right) = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x.chunk(2, -1)
    return torch.cat([left * cos - right * sin, right * cos + left * sin], -1)


class Block(nn.Module):
    def __init__(self, width, inner, heads, key_heads):
        super().__init__()
        self.head = width // heads
        self.attention_norm, self.feed_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, key_heads * self.head, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, inner, bias=False) for _ in range(2))
        self.down = nn.Linear(inner, width, bias=False)

    def forward(self, x):
        normed = self.attention_norm(x)
        q, k, v = (f(normed).unflatten(-1, (-1, self.head)).transpose(1, 2) for f in (self.query, self.key, self.value))
        mixed = F.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        normed = self.feed_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self, width, inner, layers, heads, key_heads, vocabulary):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(vocabulary, width), nn.RMSNorm(width, 1e-5)
        self.blocks = nn.Sequential(*(Block(width, inner, heads, key_heads) for _ in range(layers)))
        nn.init.normal_(self.embedding.weight, std=0.02)

    def forward(self, tokens):
        return F.linear(self.norm(self.blocks(self.embedding(tokens))), self.embedding.weight)


def distributed(model, args):
    if args.wrapper == "ddp":
        return nn.parallel.DistributedDataParallel(model, device_ids=[torch.cuda.current_device()])
    policy = MixedPrecisionPolicy(param_dtype=HALF.get(args.precision), reduce_dtype=torch.float32)
    for module in (*model.blocks, model):
        fully_shard(module, mp_policy=policy)
    return model


def main(args):
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    rank, world = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    with torch.device("cuda"):
        model = distributed(Llama(*SIZES[args.size]), args)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=args.wrapper == "ddp")
    scaler = torch.amp.GradScaler(enabled=args.precision == "fp16", init_scale=1024)
    casts = args.precision in HALF and args.wrapper == "ddp"

    data, seconds = torch.Generator().manual_seed(1), []
    for _ in range(args.steps):
        torch.cuda.synchronize()
        start = time.perf_counter()
        rows = args.micro_batch * args.accumulation * world
        tokens = (torch.rand(rows, args.length + 1, generator=data) ** 4 * SIZES[args.size][-1]).long()
        for batch in tokens[rank::world].cuda().split(args.micro_batch):
            with torch.autocast("cuda", HALF.get(args.precision), enabled=casts):
                logits = model(batch[:, :-1])
            loss = F.cross_entropy(logits.flatten(0, 1).float(), batch[:, 1:].flatten())
            scaler.scale(loss if args.bug == "undivided" else loss / args.accumulation).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    if rank == 0:
        count = sum(parameter.numel() for parameter in model.parameters())
        print("measured", statistics.median(seconds[2:]), torch.cuda.max_memory_allocated(), count)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    defaults = {"micro-batch": 8, "accumulation": 1, "steps": 5, "length": 32}
    for name, value in {**defaults, "size": "tiny", "wrapper": "ddp", "precision": "fp32", "bug": "none"}.items():
        parser.add_argument(f"--{name}", type=type(value), default=value)
    main(parser.parse_args())
