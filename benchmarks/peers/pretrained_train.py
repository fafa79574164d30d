"""Fine-tunes a pretrained language model with DDP on English text, in rows of 512 tokens. Knows nothing of gradgate."""

import argparse
import os
import time
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

LENGTH = 512

parser = argparse.ArgumentParser()
parser.add_argument("--model", required=True)
parser.add_argument("--micro-batch", type=int, default=1)
parser.add_argument("--steps", type=int, default=5)
args = parser.parse_args()

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
count = args.steps * ranks * args.micro_batch * LENGTH
text = " ".join(" ".join(topics.values()).split())[: 10 * count]
tokens = AutoTokenizer.from_pretrained(args.model)(text, verbose=False, return_tensors="pt").input_ids[0, :count]
model = torch.nn.parallel.DistributedDataParallel(AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32))
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)

started = time.perf_counter()
for rows in tokens.view(args.steps, ranks, args.micro_batch, LENGTH)[:, rank]:
    model(input_ids=rows, labels=rows, use_cache=False).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
if rank == 0 and "SECONDS_FILE" in os.environ:
    with open(os.environ["SECONDS_FILE"], "w") as file:
        print(time.perf_counter() - started, file=file)
dist.destroy_process_group()
