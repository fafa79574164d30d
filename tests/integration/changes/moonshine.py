"""Trains a tiny Moonshine on its own loss, which shifted the labels twice until transformers#46784."""

import torch
from transformers import MoonshineConfig, MoonshineForConditionalGeneration

torch.manual_seed(0)
stacks = {f"{part}_num_{what}": 2 for part in ("encoder", "decoder") for what in ("hidden_layers", "attention_heads")}
config = MoonshineConfig(vocab_size=48, hidden_size=32, intermediate_size=48, pad_token_id=0, use_cache=False, **stacks)
model = MoonshineForConditionalGeneration(config)
optimizer = torch.optim.AdamW(model.parameters())
for sounds, texts in zip(torch.randn(5, 4, 1600), torch.randint(3, 48, (5, 4, 7))):
    model(input_values=sounds, labels=texts).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
