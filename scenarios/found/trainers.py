"""Stock trainers of Transformers and TRL on tiny models. `compare` shows their faults without the gate.

python trainers.py train CASE ACCUMULATION
python trainers.py compare CASE…
"""

import sys
import tempfile
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

ROWS, WORDS = 8, ["<pad>", "</s>", *"abcdefgh"]
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
CONFIG = {"vocab_size": len(WORDS), "pad_token_id": 0, "eos_token_id": 1, "num_key_value_heads": 2, **SIZES}


def tokenizer() -> Any:
    by_words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<pad>"))
    by_words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=by_words, pad_token="<pad>", eos_token="</s>")


def llama() -> Any:
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(initializer_range=0.5, **CONFIG))


def classifier(options: dict[str, Any]) -> Any:
    model = transformers.LlamaForSequenceClassification(transformers.LlamaConfig(**CONFIG))
    rows = [{"input_ids": torch.randint(2, len(WORDS), (6,)), "labels": row % 2} for row in range(ROWS)]
    return transformers.Trainer(model, transformers.TrainingArguments(**options), train_dataset=rows)


def balancing_loss(options: dict[str, Any]) -> Any:
    """Every row is the same, so that the balance does not depend on which rows share a micro-batch."""
    config = transformers.MixtralConfig(output_router_logits=True, router_aux_loss_coef=1.0, **CONFIG)
    model, tokens = transformers.MixtralForCausalLM(config), torch.randint(2, len(WORDS), (6,))
    rows = [{"input_ids": tokens, "labels": tokens}] * ROWS
    return transformers.Trainer(model, transformers.TrainingArguments(**options), train_dataset=rows)


def dpo_with_sft(options: dict[str, Any]) -> Any:
    import datasets
    import trl

    rows = [{"prompt": "a b ", "chosen": f"{WORDS[2 + row]} " * (1 + row), "rejected": "c d "} for row in range(ROWS)]
    config = trl.DPOConfig(loss_type=["sigmoid", "sft"], **options)
    data = datasets.Dataset.from_list(rows)
    return trl.DPOTrainer(llama(), llama(), args=config, train_dataset=data, processing_class=tokenizer())


def grpo(options: dict[str, Any]) -> Any:
    import datasets
    import trl

    def reward(completions: list[str], **_: object) -> list[float]:
        return [float(completion.count("a")) for completion in completions]

    config = trl.GRPOConfig(num_generations=4, max_completion_length=12, **options)
    data = datasets.Dataset.from_list([{"prompt": "a b"}, {"prompt": "c d"}])
    return trl.GRPOTrainer(llama(), reward, args=config, train_dataset=data, processing_class=tokenizer())


CASES = {
    "classifier": classifier,
    "balancing_loss": balancing_loss,
    "dpo_with_sft": dpo_with_sft,
    "grpo": grpo,
    "grpo_entropy_bonus": lambda options: grpo({"entropy_coef": 0.1, **options}),
    "grpo_entropy_quantile": lambda options: grpo({"top_entropy_quantile": 0.2, **options}),
}


def first_gradient(case: str, accumulation: int) -> torch.Tensor:
    """Trains for one step."""
    seen = []

    class Keep(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, *_: Any, model: Any, **__: Any) -> None:
            seen.append(torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None]))

    batch = {"per_device_train_batch_size": ROWS // accumulation, "gradient_accumulation_steps": accumulation}
    plain = {"use_cpu": True, "bf16": False, "max_grad_norm": 0, "save_strategy": "no", "disable_tqdm": True}
    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        trainer = CASES[case]({"output_dir": folder, "max_steps": 1, "report_to": [], **batch, **plain})
        trainer.add_callback(Keep())
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return seen[0]


if sys.argv[1] == "train":
    first_gradient(sys.argv[2], int(sys.argv[3]))
else:
    for name in sys.argv[2:]:
        whole, split = first_gradient(name, 1), first_gradient(name, 4)
        error, ratio = (split - whole).norm() / whole.norm(), split.norm() / whole.norm()
        print(f"{name}: at accumulation 4 the gradient is off by {error:.1%}, and {ratio:.3f} times as long")
