"""Imitates the round-off that splitting a batch adds to its gradient (docs/reference/trace-format.md).

Each part of a split batch has its gradient rounded at its own size, which is far more than that of the whole where the
parts cancel. So the gradient of the model's outputs is changed by about one rounding: element by element, and in the
runs and strides of rows that a split would make. The forward pass stays as it is.
"""

from __future__ import annotations

import torch
from torch import Tensor

from gradgate._probe.batches import tensors
from gradgate._probe.events import Call, Listener
from gradgate._probe.hooks import guarded
from gradgate._settings import settings
from gradgate._trace import trace


class Shake(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return settings().shake != 0

    def __init__(self) -> None:
        self._generator = torch.Generator().manual_seed(0)

    def after_forward(self, call: Call, result: object) -> None:
        for _, output in tensors(result) if call.trains else ():
            if type(output) is Tensor and output.grad_fn is not None and output.is_floating_point():
                output.register_hook(lambda gradient: guarded(self._shaken, gradient))

    def _signs(self, count: int) -> Tensor:
        return torch.randint(2, (count,), generator=self._generator, device="cpu") * 2.0 - 1

    def _shaken(self, gradient: Tensor | None) -> Tensor | None:
        if type(gradient) is not Tensor or gradient.layout != torch.strided:
            return None
        count = len(gradient)
        row = torch.arange(count, device="cpu")
        parts = torch.stack([row * 2 // count, row * 4 // count, row * 8 // count, row, row // 2], 1)
        down = (count,) + (1,) * (gradient.dim() - 1)
        by_part = ((parts % 2 * 2 - 1) * self._signs(parts.shape[1])).sum(1).view(down)
        by_element = self._signs(count).view(down) * self._signs(gradient.shape[-1])
        trace.fact("shaken", settings().shake)
        # Added, and not multiplied, since 1 plus so little is 1 in the gradient's type.
        change = settings().shake * (0.35 * by_part + 0.5 * by_element)
        return torch.addcmul(gradient, gradient, change.to(gradient))
