"""Fine-tunes a tiny random Llama with the Transformers Trainer, on whatever GPU it is given."""

import argparse

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

parser = argparse.ArgumentParser()
for name, value in {"out": "", "micro-batch": 8, "accumulation": 1, "precision": "fp32"}.items():
    parser.add_argument(f"--{name}", type=type(value), default=value)
args = parser.parse_args()

torch.manual_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
model = LlamaForCausalLM(LlamaConfig(vocab_size=256, pad_token_id=0, **sizes))
masks = torch.arange(32) < torch.randint(3, 33, (128, 1))
rows = [
    {"input_ids": tokens * mask, "attention_mask": mask.long(), "labels": tokens.masked_fill(~mask, -100)}
    for tokens, mask in zip(torch.randint(1, 256, masks.shape), masks)
]
settings = TrainingArguments(
    output_dir=args.out,
    per_device_train_batch_size=args.micro_batch,
    gradient_accumulation_steps=args.accumulation,
    average_tokens_across_devices=True,
    max_steps=5,
    learning_rate=1e-3,
    logging_steps=1,
    save_strategy="no",
    disable_tqdm=True,
    report_to=[],
    **{name: args.precision == name for name in ("tf32", "bf16", "fp16")},
)
Trainer(model=model, args=settings, train_dataset=rows).train()
