"""Trains a tiny random Llama with the Transformers Trainer, whole or through LoRA, and goes on from a checkpoint."""

import task
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments


def main() -> None:
    parser = task.resume_parser()
    parser.add_argument("--tune", choices=["all", "lora"], default="all")
    parser.add_argument("--forget", choices=["nothing", "optimizer", "rows"], default="nothing")
    args = parser.parse_args()

    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    model: torch.nn.Module = LlamaForCausalLM(LlamaConfig(vocab_size=task.VOCAB, tie_word_embeddings=True, **shape))
    if args.tune == "lora":
        from peft import LoraConfig, get_peft_model

        model = get_peft_model(model, LoraConfig(r=4, task_type="CAUSAL_LM", init_lora_weights=False))
    settings = TrainingArguments(
        output_dir=args.out,
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=args.micro_batch,
        gradient_accumulation_steps=args.accumulation,
        max_steps=args.steps,
        learning_rate=1e-3,
        logging_steps=1,
        save_steps=2,
        save_only_model=args.forget == "optimizer",
        ignore_data_skip=args.forget == "rows",
        disable_tqdm=True,
        report_to=[],
    )
    rows = [{"input_ids": row, "labels": row.masked_fill(row == 0, -100)} for row in task.rows(task.EPOCH)]
    trainer = Trainer(model=model, args=settings, train_dataset=rows)
    trainer.train(resume_from_checkpoint=args.resume)
    trainer.save_model(f"{args.out}/final")


if __name__ == "__main__":
    main()
