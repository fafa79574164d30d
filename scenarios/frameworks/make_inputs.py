"""Writes a tiny Llama with its tokenizer, and small data sets, into a folder."""

from __future__ import annotations

import json
import random
import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

WORDS = ["cat", "dog", "sun", "red", "blue", "run", "eat", "big", "old", "sea", "sky", "map"]
folder = Path(sys.argv[1])

tokens = ["<pad>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
by_bytes = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, []))
by_bytes.pre_tokenizer, by_bytes.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=by_bytes, pad_token="<pad>", bos_token="<s>", eos_token="</s>")
tokenizer.save_pretrained(folder / "model")

torch.manual_seed(0)
sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
LlamaForCausalLM(LlamaConfig(vocab_size=len(tokens), pad_token_id=0, **sizes)).save_pretrained(folder / "model")


def text(most: int) -> str:
    return "".join(f" {word}" for word in random.choices(WORDS, k=random.randint(2, most)))


random.seed(0)
for name, fields in {
    "texts": {"text": 40},
    "prompts": {"prompt": 5},
    "completions": {"prompt": 5, "completion": 10},
    "preferences": {"prompt": 5, "chosen": 8, "rejected": 8},
    "instructions": {"instruction": 5, "output": 10},
    "even_instructions": {"instruction": 5, "output": 10},  # Every row has as many labels.
}.items():
    rows = [{field: text(most) for field, most in fields.items()} for _ in range(64)]
    if name == "even_instructions":
        rows = [{**row, "output": (row["output"] * 2)[:12] + "."} for row in rows]
    (folder / name).mkdir(exist_ok=True)
    (folder / name / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
