"""The optimizers that are alive, and the tensors that each updates."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from torch import Tensor


def _own_tensors(optimizer: Any) -> list[Tensor]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


class Optimizers:
    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], Callable[[Any], list[Tensor]]]] = {}

    def add(self, optimizer: Any, tensors: Callable[[Any], list[Tensor]] = _own_tensors) -> None:
        self._known[id(optimizer)] = weakref.ref(optimizer), tensors

    def remove(self, optimizer: Any) -> None:
        self._known.pop(id(optimizer), None)

    def tensors_of(self, optimizer: Any) -> list[Tensor]:
        known, tensors = self._known.get(id(optimizer), (lambda: None, _own_tensors))
        return tensors(optimizer) if known() is optimizer else _own_tensors(optimizer)

    def learning_rate(self, optimizer: Any) -> object:
        """Of its first group. A container of optimizers, such as torchtitan's, has none of its own."""
        members = getattr(optimizer, "optimizers", None)
        first = members[0] if isinstance(members, list) and members else optimizer
        return optimizer.param_groups[0].get("lr", first.param_groups[0].get("lr"))

    def alive(self) -> list[Any]:
        return [optimizer for reference, _ in self._known.values() if (optimizer := reference()) is not None]

    def held(self) -> list[Tensor]:
        return [tensor for optimizer in self.alive() for tensor in self.tensors_of(optimizer)]
