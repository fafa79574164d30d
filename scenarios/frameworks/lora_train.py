"""Trains PEFT's LoRA adapters on a tiny random Llama, with activation checkpointing, under DeepSpeed."""

import task
import torch
import zero
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM


def main() -> None:
    parser = zero.parser()
    parser.add_argument("--checkpointing", choices=["none", "reentrant", "non-reentrant"], default="none")
    parser.add_argument("--input-gradients", choices=["on", "off"], default="on")
    args = parser.parse_args()

    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=task.VOCAB, use_cache=False, **shape))
    if args.checkpointing != "none":
        model.gradient_checkpointing_enable({"use_reentrant": args.checkpointing == "reentrant"})
        model.enable_input_require_grads()
    lora = LoraConfig(r=4, target_modules=["q_proj", "v_proj", "lm_head"], init_lora_weights=False)
    adapted = get_peft_model(model, lora).train()
    if args.input_gradients == "off":
        model.get_input_embeddings().register_forward_hook(lambda module, inputs, output: output.detach())
    zero.train(adapted, lambda output: output.logits, args)


if __name__ == "__main__":
    main()
