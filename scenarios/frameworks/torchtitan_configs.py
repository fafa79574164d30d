"""The control for torchtitan: its debug model, with a loss of the user's that divides by this rank's tokens only."""

from dataclasses import dataclass
from typing import Any

from torchtitan.components.loss import CrossEntropyLoss
from torchtitan.models.llama3.config_registry import llama3_debugmodel_ce_loss


class LocalMeanLoss(CrossEntropyLoss):
    @dataclass(kw_only=True, slots=True)
    class Config(CrossEntropyLoss.Config):
        pass

    def __call__(self, logits: Any, labels: Any, *_: Any, **__: Any) -> Any:
        return super().__call__(logits, labels, labels.numel())


def local_mean() -> Any:
    config = llama3_debugmodel_ce_loss()
    config.loss = LocalMeanLoss.Config(global_vocab_size=config.loss.global_vocab_size)
    return config
