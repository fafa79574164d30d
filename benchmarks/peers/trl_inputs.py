"""Writes a tiny Llama with its tokenizer to `model`, and texts of several lengths to `data`."""

import json
import random
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

words = ["<pad>", "</s>", *(f"w{number}" for number in range(62))]
tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<pad>"))
tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>").save_pretrained("model")

torch.manual_seed(0)
sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
LlamaForCausalLM(LlamaConfig(vocab_size=len(words), eos_token_id=1, **sizes)).save_pretrained("model")

random.seed(0)
texts = (" ".join(random.choices(words[2:], k=random.randint(4, 24))) for _ in range(64))
Path("data").mkdir()
Path("data/train.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
