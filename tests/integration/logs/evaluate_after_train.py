"""A Trainer that evaluates once, after `train()`, and neither prints nor saves the result."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

out, batch = sys.argv[1], int(sys.argv[2])


def accuracy(prediction):
    return {"accuracy": (prediction.predictions[:, :-1].argmax(-1) == prediction.label_ids[:, 1:]).mean()}


torch.manual_seed(0)
rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(16, (32, 8))]
config = LlamaConfig(
    vocab_size=16, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2, use_cache=False
)
arguments = TrainingArguments(
    out,
    per_device_train_batch_size=batch,
    per_device_eval_batch_size=batch,
    average_tokens_across_devices=True,
    max_steps=3,
    use_cpu=True,
    ddp_backend="gloo" if torch.distributed.is_torchelastic_launched() else None,
    save_strategy="no",
    report_to=[],
)
model = LlamaForCausalLM(config)
trainer = Trainer(model, arguments, train_dataset=rows[:24], eval_dataset=rows[24:], compute_metrics=accuracy)
trainer.train()
trainer.evaluate()
