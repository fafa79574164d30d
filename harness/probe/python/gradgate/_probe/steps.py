"""Writes a step to the trace."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from gradgate._probe import facts
from gradgate._probe.lazy import finish
from gradgate._probe.weights import Weight, tensor_records
from gradgate._trace import Record, trace


@dataclass
class Step:
    """A step in which at least one optimizer has begun its update."""

    number: int
    updated: set[int] = field(default_factory=set)
    optimizers: list[Any] = field(default_factory=list)
    gradients: list[Record] = field(default_factory=list)
    losses: list[tuple[Tensor, float]] = field(default_factory=list)
    norms: list[Tensor | None] = field(default_factory=list)
    skipped: bool = False
    complete: bool = False
    is_shared: bool = False  # This rank has dropped some gradients, so another may update those weights.


class StepWriter:
    def __init__(self) -> None:
        self._began_at = 0.0
        self._bytes = {"parameters": 0, "gradients": 0, "optimizer": 0}

    def start_clock(self) -> None:
        self._began_at = time.process_time()

    def parameters(self, step: int, weights: dict[str, Weight]) -> None:
        pieces = {name: weight.values() for name, weight in weights.items()}
        trace.write_all({**record, "step": step} for record in tensor_records("parameter", pieces))
        held = sum(piece.data.nbytes for own in pieces.values() for piece in own)
        self._bytes["parameters"] = max(self._bytes["parameters"], held)

    def gradients(self, step: Step) -> None:
        finish([*(norm for norm in step.norms if norm is not None), *(loss for loss, _ in step.losses)])
        if not step.skipped:  # The gradients of a skipped update have overflowed, which is how a loss scaler works.
            trace.write_all({**record, "step": step.number} for record in step.gradients)
            if step.norms and not any(norm is None for norm in step.norms):
                trace.scalar(step.number, "grad_norm", math.hypot(*(n.item() for n in step.norms if n is not None)))
        if step.losses:
            trace.scalar(step.number, "backward_loss", sum(loss.item() / scale for loss, scale in step.losses))

    def facts(self, step: Step, gradient_bytes: int) -> None:
        self._bytes["gradients"] = gradient_bytes
        self._bytes["optimizer"] = max(self._bytes["optimizer"], sum(map(facts.state_bytes, step.optimizers)))
        adaptive = any(map(facts.is_adaptive, step.optimizers))
        if step.number == 1 or adaptive:
            trace.fact("optimizer", "adaptive" if adaptive else "sgd")
        trace.fact("bytes", dict(self._bytes))
        trace.fact("cpu_seconds", time.process_time() - self._began_at)
