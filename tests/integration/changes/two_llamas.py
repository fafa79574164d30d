"""Trains one checkpoint in Transformers' Llama or in torchtitan's, which fuses q, k and v and orders them otherwise."""

import sys

import torch
from torchtitan.models.llama3 import model_registry
from transformers import LlamaConfig, LlamaForCausalLM

SIZES = {"vocab_size": 2048, "hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 6}
ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}

torch.manual_seed(0)
batches, positions = torch.randint(2048, (5, 4, 17)), torch.arange(16).expand(4, 16)
rope = {"rope_type": "llama3", "rope_theta": 500000.0, **ROPE}
config = LlamaConfig(
    num_attention_heads=16, rms_norm_eps=1e-5, max_position_embeddings=131072, rope_parameters=rope, **SIZES
)
model, masks = LlamaForCausalLM(config), None
if sys.argv[1] != "transformers":
    checkpoint, spec = model.state_dict(), model_registry("debugmodel")
    adapter = spec.state_dict_adapter(spec.model, None)
    if sys.argv[1] == "unpermuted":
        adapter._reverse_permute = lambda weight, *_: weight
    model = spec.model.build()
    model.init_states()
    model.load_state_dict(adapter.from_hf(checkpoint))
    masks = model.get_attention_masks(positions)

optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
for tokens in batches:
    logits = model(tokens[:, :-1]).logits if masks is None else model(tokens[:, :-1], positions, masks)
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten()).backward()
    optimizer.step()
    optimizer.zero_grad()
