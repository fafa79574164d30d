"""Notices that a script has resumed within one process: it has built its model or its optimizer anew."""

from __future__ import annotations

import weakref
from typing import Any

from torch.nn import Module

from gradgate._probe.models import Inventory, find_models, named_weights
from gradgate._probe.optimizers import Optimizers


class Rebuilds:
    def __init__(self, optimizers: Optimizers) -> None:
        self.was_loaded = False  # Some optimizer has been given a state since the last step.
        self._optimizers = optimizers
        self._old: weakref.WeakSet[Any] | None = None  # Those alive at the last step; None once the next has begun.

    def after_step(self) -> None:
        self._old, self.was_loaded = weakref.WeakSet(self._optimizers.alive()), False

    def before_backward(self) -> None:
        self._old = None

    def has_new_model(self, inventory: Inventory, called: Module) -> bool:
        """Whether a new optimizer holds another model with the names of a known one. The old is then let go."""
        new = self._new()
        held = [tensor for optimizer in new for tensor in self._optimizers.tensors_of(optimizer)]
        if not held or inventory.includes(called):
            return False
        known = {frozenset(named_weights(model)): model for _, model in inventory.models}
        found = find_models(held, called) or ([called] if inventory.is_indirect else [])
        twins = [known.get(frozenset(named_weights(model))) for model in found if not inventory.includes(model)]
        gone = {id(weight.tensor) for twin in twins if twin is not None for weight in named_weights(twin).values()}
        if gone:
            self._drop_holders(None if inventory.is_indirect else gone)
        return bool(gone)

    def has_new_state(self) -> bool:
        """Whether the same model goes on with an optimizer that is new, or was loaded."""
        held = {id(tensor) for optimizer in self._new() for tensor in self._optimizers.tensors_of(optimizer)}
        if self._old is None or not (held or self.was_loaded):
            return False
        self._drop_holders(held)
        return True

    def _new(self) -> list[Any]:
        old = self._old
        return [] if old is None else [optimizer for optimizer in self._optimizers.alive() if optimizer not in old]

    def _drop_holders(self, tensors: set[int] | None) -> None:
        for optimizer in self._old or ():
            if tensors is None or not tensors.isdisjoint(map(id, self._optimizers.tensors_of(optimizer))):
                self._optimizers.remove(optimizer)
        self._old = None
