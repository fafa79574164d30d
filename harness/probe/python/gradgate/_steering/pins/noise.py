"""Makes dropout, batch norm and every other random draw of a training pass the same in every layout."""

from __future__ import annotations

import sys
import threading
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules.batchnorm import _BatchNorm

from gradgate._imports import when_imported
from gradgate._probe import generators
from gradgate._probe.events import Call, Listener
from gradgate._probe.models import Inventory, has_weights
from gradgate._probe.modes import dispatch_switch
from gradgate._probe.noise import note_unpinnable, pinned_norms
from gradgate._probe.training import training
from gradgate._session import session
from gradgate._settings import settings
from gradgate._steering.pins.fixed_draws import FixedDraws
from gradgate._steering.pins.host_seed import HostSeed
from gradgate._steering.pins.outcome import is_asked_for, note_pinned, note_trouble
from gradgate._steering.pins.rows import PinRows
from gradgate._steering.store import store

_UNSEEN_DRAW = "a random draw that PyTorch's dispatcher does not show"


class PinNoise(Listener):
    """Draws are fixed from the first call of a model until the end of its backward pass, which may repeat the call."""

    @staticmethod
    def is_wanted() -> bool:
        return is_asked_for("noise")

    def __init__(self) -> None:
        self._draws = FixedDraws()
        self._switch = dispatch_switch(self._draws)
        self._is_in_a_pass = False
        self._is_in_a_call = False  # Lightning's `training_step` may hold several passes and updates.
        self._was_closed = False
        self._generators: tuple[int, list[int]] | None = None  # The seed and the states, since the last look at them.
        self._has_a_loading_thread = False
        self._always_escapes: dict[str, bool] = {}  # By place, since there has been such a thread.
        self._host = HostSeed()
        self._host_ends: set[int] = set()
        self._norms: weakref.WeakKeyDictionary[Module, list[weakref.ref[Module]]] = weakref.WeakKeyDictionary()
        self._live: weakref.WeakSet[Module] = weakref.WeakSet()  # Batch norms that stay in training mode.
        when_imported("torch._inductor.config", _draw_through_the_dispatcher)

    def begin(self, inventory: Inventory, called: Module | None) -> None:
        self._live.update(module for name, module in inventory.modules() if name in settings().live_norms)
        for norm in self._live:
            if norm in pinned_norms:  # By a pass before the training.
                pinned_norms.remove(norm)
                norm.training = True

    def before_fetch(self) -> None:
        self._has_a_loading_thread |= threading.current_thread() is not session.thread

    def before_forward(self, call: Call) -> None:
        self._freeze_batch_norm(call.module)
        if self._is_in_a_pass or (call.trains and has_weights(call.module)):
            self._open()
            self._is_in_a_call, self._was_closed = True, False
            self._host.hold(self._draws.step)

    def after_forward(self, call: Call, result: object) -> None:
        self._is_in_a_call = False
        self._look_for_escapes("the forward pass")
        if self._was_closed:
            self._close()
        if digests := self._host.release():
            self._host_ends.add(sum(digests))
        # Where the rows are replaced as they are used, a new tensor may be the next batch, and is replaced as well.
        rows = training.feature(PinRows)
        self._draws.spares_new_tensors = rows is not None and rows.are_replaced_in_use

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        self._open()

    def after_backward(self) -> None:
        self._close()

    def before_update(self, step: int, optimizer: Any) -> None:
        self._close()

    def after_step(self, step: int) -> None:
        note_pinned("noise")
        widths, ends = self._draws.widths, self._host_ends
        self._draws.widths, self._host_ends = set(), set()
        if settings().record and (widths or ends):
            store.save(f"draws-{step}", {"widths": sorted(widths), "ends": sorted(ends)}, 0)
        elif settings().replay and (widths or ends):
            recorded = store.load(f"draws-{step}")
            for line, _ in sorted(widths - {tuple(width) for rank in recorded for width in rank["widths"]}):
                note_trouble("the last axis of a random draw has another length than in the reference", line)
            if ends - {end for rank in recorded for end in rank["ends"]}:
                who = "the forward pass" + (", or a thread that loads batches," if self._has_a_loading_thread else "")
                note_trouble(f"{who} draws more or fewer numbers from NumPy or `random` than the reference's")

    def end(self) -> None:
        self._is_in_a_call = False
        self._close()
        for where in filter(self._always_escapes.get, self._always_escapes):
            note_unpinnable(_UNSEEN_DRAW, where)

    def _open(self) -> None:
        self._look_for_escapes("the training loop")
        if not self._is_in_a_pass:
            self._keep_generators()
            self._draws.step, self._draws.draws = training.current, 0
        self._is_in_a_pass, self._draws.spares_new_tensors = True, False
        self._switch.turn(True)

    def _close(self) -> None:
        self._look_for_escapes("the backward pass")
        self._was_closed = self._is_in_a_call
        if not self._is_in_a_call:
            self._is_in_a_pass = False
            self._switch.turn(False)

    def _keep_generators(self) -> None:
        self._generators, self._draws.has_let_through = (torch.initial_seed(), generators.torch_digests()), False

    def _look_for_escapes(self, where: str) -> None:
        """A fixed draw puts its generator back. One that moved was used by a kernel or a thread out of sight."""
        if not self._is_in_a_pass or self._generators is None:
            return
        (seed, states), was_let_through = self._generators, self._draws.has_let_through
        self._keep_generators()
        if seed != self._generators[0] or was_let_through:
            return
        has_moved = generators.have_moved(states, self._generators[1])
        if self._has_a_loading_thread:  # It draws at any time, for rows that are pinned. A kernel draws in every pass.
            self._always_escapes[where] = has_moved and self._always_escapes.get(where, True)
        elif has_moved:
            note_unpinnable(_UNSEEN_DRAW, where)

    def _freeze_batch_norm(self, module: Module) -> None:
        """Also in a pass without gradients, which would move the running statistics."""
        if module not in self._norms:
            self._norms[module] = [weakref.ref(part) for part in module.modules() if isinstance(part, _BatchNorm)]
        for reference in self._norms[module]:
            if (norm := reference()) is not None and norm.training and norm not in self._live:
                pinned_norms.add(norm)
                norm.training = False


def _draw_through_the_dispatcher() -> None:
    """A compiled model stays compiled, but leaves its draws to torch's own operators."""
    config: Any = sys.modules["torch._inductor.config"]
    config.fallback_random = True
