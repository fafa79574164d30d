"""Sets a run's weights to the reference's after every step, so that drift never builds up.

Only what the forward pass reads is set. An optimizer keeps its own state, and so its master copies: they feed nothing
back, and a fault in them must still show.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradgate._probe.batches import tensors
from gradgate._probe.events import Call, Listener
from gradgate._probe.lazy import off_xla
from gradgate._probe.models import Inventory
from gradgate._probe.sketch import WORDS
from gradgate._probe.training import training
from gradgate._probe.weights import master_refreshers
from gradgate._settings import settings
from gradgate._steering.store import store
from gradgate._trace import trace

_CHECKSUMS = 1 << 48
_BLOCK = 1 << 24


def _key(step: int) -> str:
    return f"step-{step}"


def _blocks(tensor: Tensor) -> Iterator[Tensor]:
    """Views of a bounded size, since a sum widens all its words to 64 bits first."""
    if tensor.numel() <= _BLOCK:
        yield tensor
    elif len(tensor) == 1:
        yield from _blocks(tensor[0])
    else:
        for part in tensor.split(max(1, _BLOCK * len(tensor) // tensor.numel())):
            yield from _blocks(part)


class LockStep(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return settings().lock_step

    def __init__(self) -> None:
        self._trained: set[str] = set()  # A script may turn `requires_grad` on and off within a step.
        self._is_in_step = True
        self._is_resuming = settings().first_step > 1 and bool(settings().replay)
        self._kept = 0

    def begin(self, inventory: Inventory, called: Module | None) -> None:
        trace.fact("lock_step", 0)
        if inventory.is_indirect or master_refreshers:
            trace.fact("master_weights", True)

    def before_forward(self, call: Call) -> None:
        if call.trains and self._is_resuming:
            self._is_resuming = False
            self._is_in_step = self._take(settings().first_step - 1)
            trace.fact("lock_step", settings().first_step - 1 if self._is_in_step else 0)

    def before_update(self, step: int, optimizer: Any) -> None:
        self._trained.update(name for name, w in training.inventory.weights.items() if w.tensor.requires_grad)

    def after_step(self, step: int) -> None:
        if self._is_in_step and step != training.last_step:
            is_deferred = step == settings().stop_at_checkpoint  # The checkpoint must hold the run's own weights.
            self._is_in_step = self._keep(step) if settings().record else is_deferred or self._take(step)
            if self._is_in_step:
                trace.fact("lock_step", step)

    def end(self) -> None:
        """No step follows the last, so each run evaluates and saves weights of its own."""
        if self._kept == training.done > 0:
            store.remove(_key(self._kept))

    def _keep(self, step: int) -> bool:
        weights = {name: weight for name, weight in training.inventory.weights.items() if name in self._trained}
        if store.save_weights(_key(step), weights, if_room=True):
            self._kept = step
        return self._kept == step

    @staticmethod
    def _take(step: int) -> bool:
        wholes = store.load_weights(_key(step))
        weights = [(weight, wholes[name]) for name, weight in training.inventory.weights.items() if name in wholes]
        is_set = [weight.assign(whole) for weight, whole in weights]
        for weight, _ in weights if settings().nudge else ():
            weight.nudge(settings().nudge, settings().nudge_seed)
        return bool(wholes) and all(is_set)


class Outputs(Listener):
    """A checksum of the model's outputs that no order of the rows changes. Where two runs share it, their forward
    passes rounded alike, and no activation can have changed its sign."""

    @staticmethod
    def is_wanted() -> bool:
        return settings().lock_step

    def __init__(self) -> None:
        self._sums: list[Tensor] = []

    def after_forward(self, call: Call, result: object) -> None:
        for _, output in tensors(result) if call.trains else ():
            if type(output) is Tensor and output.requires_grad and output.element_size() in WORDS:
                words = off_xla(output.detach()).view(WORDS[output.element_size()])
                # In the first sum alone, changes may cancel.
                self._sums += [
                    torch.stack([total for bits in _blocks(words) for total in (bits.sum(), (bits * bits).sum())]).sum()
                ]

    def step_fields(self) -> dict[str, object]:
        sums, self._sums = self._sums, []
        return {"outputs": sum(int(each) for each in sums) % _CHECKSUMS} if sums else {}
