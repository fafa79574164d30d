"""Records one step from the inside: each micro-batch's own gradient, its loss's terms, and what its modules pass on.

It is steering, since it turns torch.compile off and hands each module a view of its inputs.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary

from gradgate._probe.batches import Rows, tensors
from gradgate._probe.events import Call, Listener
from gradgate._probe.hooks import guarded
from gradgate._probe.models import Inventory, has_weights
from gradgate._probe.training import training
from gradgate._probe.weights import Weight, pieces_of, tensor_records
from gradgate._settings import settings
from gradgate._steering.pins.cutting import IGNORED_LABEL
from gradgate._steering.study.ports import Ports
from gradgate._steering.study.row_sketch import RowLayout
from gradgate._steering.study.terms import Term, terms_of
from gradgate._trace import trace


@dataclass
class _Pass:
    rows: list[str] = field(default_factory=list)
    tokens: int = 0
    labels: int = 0
    shifted_labels: int = 0
    terms: list[Term] = field(default_factory=list)
    entry: Module | None = None  # The module that takes the batch.
    had_backward: bool = False

    def count(self, layout: RowLayout, arguments: object) -> None:
        self.rows += [row for row in layout.rows if row]
        self.tokens += layout.tokens
        labels = dict(tensors(arguments)).get("labels")
        if labels is not None and not labels.is_floating_point():
            counted = labels != IGNORED_LABEL
            self.labels += int(counted.sum())
            self.shifted_labels += int(counted[:, 1:].sum()) if counted.dim() == 2 else 0


class Study(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return settings().study > 0

    def __init__(self) -> None:
        self._passes: list[_Pass] = []
        self._ports = Ports()
        self._hooked: Any = WeakIdKeyDictionary()
        self._handles: list[Any] = []

    def before_forward(self, call: Call) -> None:
        self._ports.is_recording = call.trains and training.current == settings().study
        if not self._ports.is_recording:
            return
        if not self._passes:
            self._install(training.inventory)
        if not self._passes or self._passes[-1].had_backward:
            self._begin_pass()
        current, rows = self._passes[-1], Rows(call.batch)
        if rows.lead is None or not rows.are_samples or not has_weights(call.module):
            return
        if current.entry in (None, call.module):
            current.entry = call.module
            layout = RowLayout(rows, training.inventory.padding)
            current.count(layout, (call.args, call.kwargs))
            self._ports.begin_rows(layout)

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        if self._handles:
            self._passes[-1].had_backward = True
            self._passes[-1].terms += terms_of(outputs) if is_loss else []

    def after_step(self, step: int) -> None:
        for handle in self._handles:  # The script may still copy or pickle its model.
            handle.remove()
        self._handles, self._ports.is_recording = [], False
        passes, self._passes = self._passes, []
        for number, each in enumerate(passes):
            if each.had_backward:
                self._write_pass(number, each)

    def _begin_pass(self) -> None:
        self._passes.append(_Pass())
        self._ports.begin_rows(None)

    @staticmethod
    def _write_pass(number: int, each: _Pass) -> None:
        counts = {"tokens": each.tokens, "labels": each.labels, "shifted_labels": each.shifted_labels}
        terms = [term.record() for term in each.terms]
        trace.write("study", what="pass", **{"pass": number}, rows=each.rows, terms=terms, **counts)

    def _install(self, inventory: Inventory) -> None:
        if hasattr(torch.compiler, "set_stance"):  # A compiled model calls no hook that is added later.
            torch.compiler.set_stance("force_eager")
        modules = {name: m for name, m in inventory.modules() if not isinstance(m, torch.jit.ScriptModule)}
        roots = {prefix.rstrip("."): model for prefix, model in inventory.models}
        owners = [(name, *name.rpartition(".")[::2]) for name in inventory.weights]
        held = [(name, modules.get(owner, roots.get(owner)), attribute) for name, owner, attribute in owners]
        for name, module in modules.items():
            self._handles += self._ports.install(name, module)
            parts = {id(part) for part in module.modules()}
            within = [(weight, owner, key) for weight, owner, key in held if owner is not None and id(owner) in parts]
            self._handles.append(module.register_forward_pre_hook(partial(guarded, self._watch_weights, within)))
        for name, weight in inventory.weights.items():
            self._watch(name, weight.tensor if type(weight) is Weight else None)

    def _watch_weights(self, weights: list[tuple[str, Module, str]], *_: object) -> None:
        """FSDP puts other tensors in the weights' places for each pass, and a module may use those of its parts."""
        for name, owner, attribute in weights:
            self._watch(name, owner._parameters.get(attribute, vars(owner).get(attribute)))

    def _watch(self, name: str, tensor: object) -> None:
        if isinstance(tensor, Tensor) and tensor.requires_grad and tensor not in self._hooked:
            self._hooked[tensor] = True
            self._handles.append(tensor.register_hook(partial(guarded, self._write_gradient, name)))

    def _write_gradient(self, name: str, gradient: Tensor | None) -> None:
        pieces = pieces_of(gradient)
        for piece in pieces:
            piece.scale /= training.gradients.scale.factor
        for record in tensor_records("gradient", {name: pieces}):
            trace.write("study", what="gradient", **{"pass": len(self._passes) - 1}, name=name, sketch=record["sketch"])
