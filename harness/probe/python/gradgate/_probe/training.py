"""Turns what the adapters see (forward, backward, clip, update) into the steps of a trace.

A step is over once every optimizer has made its update, or else when one of them is about to make a second.
"""

from __future__ import annotations

import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradgate import _session
from gradgate._probe import facts
from gradgate._probe.hooks import guarded
from gradgate._probe.models import Inventory, find_models, named_weights, unwrapped
from gradgate._probe.noise import Noise
from gradgate._probe.samples import fingerprints
from gradgate._probe.sketch import DTYPES, Piece, describe
from gradgate._probe.weights import Weight, scalar_of
from gradgate._trace import Record, trace


@dataclass
class _Passes:
    """What the forward and backward passes have done since the last update."""

    rows: list[str] = field(default_factory=list)
    losses: list[tuple[Tensor, float]] = field(default_factory=list)  # Each with its loss scale.
    gradients: dict[str, list[Record]] = field(default_factory=dict)  # As they were before clipping.
    norms: list[Tensor | None] = field(default_factory=list)
    entry: Module | None = None  # The module that takes the batch, until the backward pass.
    entry_rows: dict[bool, list[str]] = field(default_factory=dict)  # By whether it was in training mode.


@dataclass
class _Step:
    """A step in which at least one optimizer has begun its update."""

    number: int
    updated: set[int] = field(default_factory=set)
    optimizers: list[Any] = field(default_factory=list)
    gradients: list[Record] = field(default_factory=list)
    losses: list[tuple[Tensor, float]] = field(default_factory=list)
    norms: list[Tensor | None] = field(default_factory=list)
    skipped: bool = False
    complete: bool = False


def _own_tensors(optimizer: Any) -> list[Tensor]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


class Training:
    def __init__(self) -> None:
        self.loss_scale = 1.0
        self.unscaled: set[int] = set()  # The tensors whose gradients no longer carry the loss scale.
        self.after_nudge: list[Callable[[], None]] = []
        self._optimizers: dict[int, tuple[weakref.ref[Any], Callable[[Any], list[Tensor]]]] = {}
        self._inventory = Inventory()
        self._noise = Noise([])
        self._padding: set[int] = set()
        self._searched: set[int] = set()
        self._indirect = False  # The optimizer holds copies or shards that the script made itself.
        self._began_at: float | None = None
        self._passes = _Passes()
        self._step: _Step | None = None
        self._done = 0
        self.current = 0  # The step whose forward pass ran last.
        self._precisions: set[str] = set()
        self._bytes = {"parameters": 0, "gradients": 0, "optimizer": 0}

    def add_optimizer(self, optimizer: Any, tensors: Callable[[Any], list[Tensor]] = _own_tensors) -> None:
        self._optimizers[id(optimizer)] = weakref.ref(optimizer), tensors

    def remove_optimizer(self, optimizer: Any) -> None:
        self._optimizers.pop(id(optimizer), None)

    def tensors_of(self, optimizer: Any) -> list[Tensor]:
        known, tensors = self._optimizers.get(id(optimizer), (lambda: None, _own_tensors))
        return tensors(optimizer) if known() is optimizer else _own_tensors(optimizer)

    def _held(self) -> list[Tensor]:
        alive = [(reference(), tensors) for reference, tensors in self._optimizers.values()]
        return [tensor for optimizer, tensors in alive if optimizer is not None for tensor in tensors(optimizer)]

    def forward(self, module: Module, inputs: object) -> None:
        if self._step is not None and self._step.complete:
            self._close_step()
        if not torch.is_grad_enabled():
            return
        self._stop_if_done()
        if self._began_at is None:
            weights = [weight.tensor for weight in named_weights(module).values()]
            if not weights or any(map(torch.nn.parameter.is_lazy, weights)) or not self._held():
                return
            self._begin(module)
        self.current = self._done + 1
        self._noise.before_forward()
        self._precisions |= facts.autocast_precisions()
        passes = self._passes
        if passes.entry is None or passes.entry is module:
            rows = fingerprints(inputs, self._padding)
            if rows and (passes.entry is module or next(module.parameters(), None) is not None):
                passes.entry = module
                passes.entry_rows.setdefault(module.training, []).extend(rows)

    def backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        if self._step is not None and self._step.complete:
            self._close_step()
        self._stop_if_done()
        if self._began_at is None:
            if not self._held():
                return
            self._begin(None)
        self.current = self._done + 1
        passes = self._passes
        if self._done == 0 and not passes.losses:
            self._precisions |= facts.graph_precisions(outputs)
        self._noise.before_backward()
        # Rows seen in evaluation mode count only if the model trains in that mode.
        passes.rows += passes.entry_rows.get(True) or passes.entry_rows.get(False, [])
        passes.entry, passes.entry_rows = None, {}
        passes.gradients, passes.norms = {}, []
        self.unscaled.clear()
        losses = map(scalar_of, outputs if is_loss else [])
        passes.losses += [(loss, self.loss_scale) for loss in losses if loss is not None]

    def before_clip(self, tensors: Iterable[Tensor]) -> bool:
        """Takes the gradients as they are now. Returns whether any of them had not been clipped before."""
        before = len(self._passes.gradients)
        self._capture({id(tensor) for tensor in tensors})
        return len(self._passes.gradients) > before

    def clipped_from(self, norm: object) -> None:
        self._passes.norms.append(scalar_of(norm))

    def before_update(self, optimizer: Any) -> None:
        if self._began_at is None:  # A step that only sets up the optimizer's state.
            return
        tensors = self.tensors_of(optimizer)
        identities = {id(tensor) for tensor in tensors}
        if self._step is not None and any(known is optimizer for known in self._step.optimizers):
            self._close_step()
        self._stop_if_done()
        self._adopt(tensors)
        if self._step is None:
            self._step = _Step(self._done + 1)
            if (rate := scalar_of(optimizer.param_groups[0].get("lr"))) is not None:
                trace.scalar(self._step.number, "learning_rate", rate.item())
        step, passes = self._step, self._passes
        self.current = step.number
        for name in self._capture(identities - step.updated):
            step.gradients += passes.gradients.pop(name)
        step.updated |= self._inventory.tensors if self._indirect else set()
        step.updated |= identities
        step.optimizers.append(optimizer)
        step.losses += passes.losses
        if passes.rows:
            trace.write("samples", step=step.number, rows=passes.rows)

    def after_update(self, *, skipped: bool = False) -> None:
        step = self._step
        if step is None:
            return
        step.norms += self._passes.norms
        self._passes = _Passes(gradients=self._passes.gradients)
        step.skipped |= skipped
        known = self._inventory.tensors
        due = {id(t) for t in self._held() if t.requires_grad and (id(t) in known or t.grad is not None)}
        step.complete = due <= step.updated
        # A weight that no optimizer here holds may be about to arrive from a master copy or from another rank.
        weights = self._inventory.weights.values()
        if step.complete and all(id(w.tensor) in due for w in weights if w.tensor.requires_grad):
            self._close_step()

    def _begin(self, called: Module | None) -> None:
        _session.join()
        _session.session.thread = threading.current_thread()
        _session.session.last_words = self._close_step
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            trace.fact("group_size", 1)
        trace.fact("versions", facts.versions())
        models = find_models(self._held(), called)
        self._indirect = not models and called is not None
        if called is not None and not models:
            models = [unwrapped(called)]
        weights = self._inventory.add_models(models)
        size = float(os.environ.get("GRADGATE_NUDGE") or 0)
        if size and called is not None:  # Otherwise the first forward pass has already run.
            for weight in weights.values():
                weight.nudge(size, int(os.environ.get("GRADGATE_NUDGE_SEED") or 0))
            for action in self.after_nudge:
                action()
            trace.fact("nudged", size)
        self._introduce(weights)
        self._began_at = time.process_time()

    def _adopt(self, tensors: list[Tensor]) -> None:
        """Follows what an optimizer has gained since the training began, and tensors that belong to no module."""
        known = self._inventory.tensors | self._searched
        new = [tensor for tensor in tensors if id(tensor) not in known]
        if new and not self._indirect:
            self._searched.update(map(id, new))
            weights = self._inventory.add_models(find_models(new, None))
            weights.update(self._inventory.add_loose([t for t in new if id(t) not in self._inventory.tensors]))
            self._introduce(weights)

    def _introduce(self, weights: dict[str, Weight]) -> None:
        self._noise = Noise(self._inventory.modules())
        indices = (getattr(module, "padding_idx", None) for _, module in self._inventory.modules())
        self._padding = {index for index in indices if isinstance(index, int)}
        pieces = [piece for weight in weights.values() for piece in weight.values()]
        self._precisions.update(DTYPES[piece.data.dtype] for piece in pieces)
        if pieces:
            trace.fact("device", str(next((p for p in pieces if not p.data.is_cpu), pieces[0]).data.device))
        self._write_parameters(0, weights)

    def _capture(self, identities: set[int]) -> list[str]:
        """Describes the gradients of these tensors, unless a clip already has. Returns their names."""
        weights = self._inventory.weights
        names = [name for name, weight in weights.items() if self._indirect or id(weight.tensor) in identities]
        held = 0
        for name in names:
            if name not in self._passes.gradients:
                pieces = weights[name].gradients()
                for piece in pieces:
                    piece.scale /= 1.0 if id(weights[name].tensor) in self.unscaled else self.loss_scale
                    held += piece.data.nbytes
                self._passes.gradients[name] = _records("gradient", name, pieces)
        self._bytes["gradients"] = max(self._bytes["gradients"], held)
        return names

    def _write_parameters(self, step: int, weights: dict[str, Weight]) -> None:
        held = 0
        for name, weight in weights.items():
            pieces = weight.values()
            held += sum(piece.data.nbytes for piece in pieces)
            trace.write_all({**record, "step": step} for record in _records("parameter", name, pieces))
        self._bytes["parameters"] = max(self._bytes["parameters"], held)

    def _close_step(self) -> None:
        step, self._step = self._step, None
        if step is None:
            return
        if not step.skipped:  # The gradients of a skipped update have overflowed, which is how a loss scaler works.
            trace.write_all({**record, "step": step.number} for record in step.gradients)
            if step.norms and not any(norm is None for norm in step.norms):
                trace.scalar(step.number, "grad_norm", math.hypot(*(n.item() for n in step.norms if n is not None)))
        if step.losses:
            trace.scalar(step.number, "backward_loss", sum(loss.item() / scale for loss, scale in step.losses))
        self._write_parameters(step.number, self._inventory.weights)
        self._bytes["optimizer"] = max(self._bytes["optimizer"], sum(map(facts.state_bytes, step.optimizers)))
        if step.number == 1 or any(map(facts.is_adaptive, step.optimizers)):
            trace.fact("optimizer", "adaptive" if any(map(facts.is_adaptive, step.optimizers)) else "sgd")
        if self._precisions:
            trace.fact("precision", facts.coarsest(self._precisions))
        trace.fact("bytes", dict(self._bytes))
        trace.fact("cpu_seconds", time.process_time() - (self._began_at or 0))
        trace.write("step", step=step.number, **({"skipped": True} if step.skipped else {}))
        self._done = step.number

    def _stop_if_done(self) -> None:
        """Stops only when the next step begins, so that the script logs and evaluates the last one."""
        if self._done and self._done >= int(os.environ.get("GRADGATE_STEPS") or self._done + 1):
            _session.stop()


def _records(kind: str, name: str, pieces: list[Piece]) -> list[Record]:
    fields = {"type": "tensor", "kind": kind, "name": name}
    return [{**fields, **describe(piece, digest=kind == "parameter")} for piece in pieces]


training = Training()


def record(name: str, value: Any, step: int | None) -> None:
    def write() -> None:
        number = float(value.detach() if isinstance(value, Tensor) else value)
        trace.scalar(training.current if step is None else int(step), str(name), number)

    if not torch.compiler.is_compiling():
        guarded(write)
