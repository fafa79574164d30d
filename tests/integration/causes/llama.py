"""Transformers' own Llama, or its Mixtral, with one bug planted in one module. Nothing here knows of the gate."""

import argparse
import os

import torch
import torch.distributed as dist
from torch.nn import functional
from transformers import AutoModelForCausalLM, LlamaConfig, MixtralConfig, Trainer, TrainingArguments
from transformers.models.llama import modeling_llama as llama

parser = argparse.ArgumentParser()
parser.add_argument("bug")
parser.add_argument("loop", choices=["ddp", "fsdp", "trainer"])
parser.add_argument("dtype", choices=["fp32", "bf16"])
parser.add_argument("micro_batch", type=int)
parser.add_argument("accumulation", type=int)
parser.add_argument("out")
args = parser.parse_args()
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


class FirstRowsMask(llama.LlamaAttention):
    def forward(self, hidden_states, attention_mask=None, **kwargs):
        return super().forward(hidden_states, attention_mask=attention_mask[:1], **kwargs)


class StridedPositions(llama.LlamaRotaryEmbedding):
    def forward(self, x, position_ids):
        return super().forward(x, position_ids * world + rank)


class NormOverRows(llama.LlamaRMSNorm):
    def forward(self, x):
        return self.weight * x * x.square().mean((0, 2), keepdim=True).add(self.variance_epsilon).rsqrt()


class ShardedVocabulary(torch.nn.Embedding):
    def forward(self, ids):
        return super().forward(ids) * (ids % world == rank).unsqueeze(-1)


class AveragedResidual(llama.LlamaDecoderLayer):
    def forward(self, hidden_states, **kwargs):
        return hidden_states + (super().forward(hidden_states, **kwargs) - hidden_states) / world


class ScaledByLargest(torch.nn.Linear):
    def forward(self, x):
        logits = super().forward(x)
        return logits / logits.detach().abs().amax(0, keepdim=True).add(0.1)


class SigmoidBackward(torch.nn.SiLU):
    def forward(self, x):
        right = functional.silu(x)
        return right if world == 1 else right.detach() + (x - x.detach()) * x.detach().sigmoid()


class SummedInputGradient(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x.detach() + (x - x.detach()) * world)


class ConstantVariance(llama.LlamaRMSNorm):
    def forward(self, x):
        variance = (x if world == 1 else x.detach()).square().mean(-1, keepdim=True)
        return self.weight * (x * variance.add(self.variance_epsilon).rsqrt())


class AveragedWeightGradient(torch.nn.Linear):
    def forward(self, x):
        return functional.linear(x, self.weight.detach() + (self.weight - self.weight.detach()) / world)


BUGS = {
    "mask": ("model.layers.1.self_attn", FirstRowsMask),
    "positions": ("model.rotary_emb", StridedPositions),
    "norm_rows": ("model.layers.0.post_attention_layernorm", NormOverRows),
    "vocabulary": ("model.embed_tokens", ShardedVocabulary),
    "residual": ("model.layers.2", AveragedResidual),
    "logits": ("lm_head", ScaledByLargest),
    "activation_backward": ("model.layers.1.mlp.act_fn", SigmoidBackward),
    "input_gradient": ("model.layers.0.mlp.down_proj", SummedInputGradient),
    "norm_backward": ("model.layers.2.input_layernorm", ConstantVariance),
    "weight_gradient": ("model.layers.1.self_attn.v_proj", AveragedWeightGradient),
}


def make_model():
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.15, "use_cache": False}
    config = LlamaConfig(**sizes, **heads)
    if args.bug == "experts":
        config = MixtralConfig(**sizes, **heads, num_local_experts=4, output_router_logits=True)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    if args.bug in BUGS:
        name, faulty = BUGS[args.bug]
        model.get_submodule(name).__class__ = faulty
    return model


def collate(rows):
    ids = torch.nn.utils.rnn.pad_sequence([row["input_ids"] for row in rows], batch_first=True)
    return {"input_ids": ids, "attention_mask": (ids != 0).long(), "labels": ids.masked_fill(ids == 0, -100)}


def train_with_trainer(rows):
    """Its model is made before the Trainer seeds anything, so every run has other weights."""
    settings = TrainingArguments(
        args.out,
        use_cpu=True,
        bf16=args.dtype == "bf16",
        per_device_train_batch_size=args.micro_batch,
        gradient_accumulation_steps=args.accumulation,
        average_tokens_across_devices=args.bug != "rank_means",
        ddp_backend="gloo",
        max_steps=2,
        save_strategy="no",
        disable_tqdm=True,
    )
    Trainer(make_model(), settings, collate, rows).train()


def train_by_hand(rows):
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = make_model()
    if args.loop == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model)
    elif world > 1:
        for module in [*model.model.layers, model]:
            torch.distributed.fsdp.fully_shard(module)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    size = args.micro_batch * args.accumulation * world
    for step in range(2):
        whole = rows[step * size :][:size]
        labels = sum(len(row["input_ids"]) - 1 for row in whole)
        for turn in range(args.accumulation):
            batch = collate(whole[rank::world][turn :: args.accumulation])
            with torch.autocast("cpu", enabled=args.dtype == "bf16"):
                result = model(**batch, num_items_in_batch=labels / world)
            loss = result.loss
            if args.bug == "experts":  # The model adds the whole balancing loss to each micro-batch's.
                loss = loss - 0.001 * result.aux_loss + 0.02 * result.aux_loss / args.accumulation
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()


data = torch.Generator().manual_seed(1)
lengths = torch.randint(4, 20, (32,), generator=data).tolist()
rows = [{"input_ids": torch.randint(1, 64, (length,), generator=data)} for length in lengths]
(train_with_trainer if args.loop == "trainer" else train_by_hand)(rows)
