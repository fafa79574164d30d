"""Records what each operator of one step makes, and from what, so that the gate can find the first that differs.

It is steering, since it turns torch.compile off.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradgate._imports import when_imported
from gradgate._probe.batches import Rows
from gradgate._probe.events import Call, Listener
from gradgate._probe.hooks import Watch, guarded
from gradgate._probe.models import Inventory, has_weights
from gradgate._probe.modes import dispatch_switch
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._steering.follow.graph import SET_UP, Graph
from gradgate._steering.follow.hands_on import open_debugger
from gradgate._steering.follow.makings import makings
from gradgate._steering.follow.marks import Batch
from gradgate._steering.follow.numbers import numbers
from gradgate._steering.follow.recorder import Recorder

_recorder = Recorder(Graph())
_switch = dispatch_switch(_recorder)


def start() -> None:
    """As torch is imported, since a table of positions or a mask may be made long before the step."""
    _switch.turn(True)
    torch.nn.modules.module.register_module_parameter_registration_hook(partial(guarded, makings.note_assignment))
    if not settings().visit:  # The debugger needs Python's hook for itself.
        numbers.start()
    if hasattr(torch.compiler, "set_stance"):
        when_imported("torch._dynamo", lambda: torch.compiler.set_stance("force_eager"))
    else:
        when_imported("torch._dynamo", lambda: setattr(sys.modules["torch._dynamo"].config, "disable", True))


def on_new_scheduler(*_: Any, **__: Any) -> Watch:
    with numbers.making_scheduler():
        yield None


class Follow(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return bool(settings().follow)

    def __init__(self) -> None:
        self._graph = _recorder.graph

    def begin(self, inventory: Inventory, called: object) -> None:
        makings.close(inventory)

    def before_fetch(self) -> None:
        _recorder.renew_allowance()

    def before_forward(self, call: Call) -> None:
        _switch.turn(True)  # A script may train in a thread of its own.
        if call.trains:
            numbers.in_set_up = False
            self._open_if_due()
        _recorder.is_paused = self._graph.passes == SET_UP and (not call.trains or not self._is_next())
        if self._graph.passes != SET_UP and call.trains and self._graph.batch is None and has_weights(call.module):
            rows = Rows(call.batch)
            if rows.lead is not None and rows.are_samples:
                self._graph.batch = Batch(rows, training.inventory.padding)

    def after_forward(self, call: Call, result: object) -> None:
        _recorder.is_paused = training.has_begun and not self._is_next()

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        self._open_if_due()
        if self._graph.passes != SET_UP:
            self._add_sinks("loss", (("", output) for output in outputs[:1]))
            _recorder.awaits_seed = True

    def after_backward(self) -> None:
        if self._graph.passes != SET_UP:
            self._graph.passes, self._graph.batch = self._graph.passes + 1, None

    def before_update(self, step: int, optimizer: Any) -> None:
        if step == settings().last_step and self._graph.passes != SET_UP:
            for group in optimizer.param_groups:
                numbers.note_options(group)
            weights = training.inventory.weights.items()
            self._add_sinks("gradient", ((name, weight.tensor.grad) for name, weight in weights))
            _recorder.is_paused = settings().follow != "update"

    def after_step(self, step: int) -> None:
        _recorder.is_paused = step + 1 != settings().last_step
        _recorder.renew_allowance()
        if step != settings().last_step:
            return
        if settings().follow == "update":
            self._add_sinks("weight", ((name, weight.tensor) for name, weight in training.inventory.weights.items()))
        _recorder.is_over = True
        numbers.stop()
        self._graph.write(makings.records)

    @staticmethod
    def _is_next() -> bool:
        return training.done + 1 == settings().last_step

    def _open_if_due(self) -> None:
        if self._graph.passes == SET_UP and training.has_begun and self._is_next():
            self._graph.passes, _recorder.is_paused = 0, False
            for weight in training.inventory.weights.values():  # The judge has compared the start and each update.
                if training.done == 0 or not self._graph.is_written_by_hand(weight.tensor):
                    self._graph.forget(weight.tensor)

    def _add_sinks(self, kind: str, tensors: Iterable[tuple[str, Tensor | None]]) -> None:
        for name, tensor in tensors:
            if tensor is not None and (result := self._graph.result_of(tensor, None)) is not None:
                self._graph.sinks.append((kind, name, result))


class StopAtStart(Listener):
    """For `repro --pdb`, where the gate cannot put the debugger into the command."""

    @staticmethod
    def is_wanted() -> bool:
        return settings().debugged_rank is not None

    def begin(self, inventory: object, called: object) -> None:
        open_debugger(settings().debugged_rank, "before its first forward pass")
