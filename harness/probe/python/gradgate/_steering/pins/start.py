"""Measures the script's own weights and buffers against the reference's, before the pin replaces them."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradgate._probe.hooks import Watch
from gradgate._probe.lazy import off_xla
from gradgate._probe.sketch import DTYPES, Piece, checksum
from gradgate._probe.training import training
from gradgate._probe.weights import Weight, local_part, place_in
from gradgate._settings import settings
from gradgate._steering.pins.outcome import is_asked_for
from gradgate._trace import Record, number, trace

_BLOCK = 1 << 20  # Elements widened at a time, and the most that moments are taken of.
_HEAD = 16  # Shards of other lengths that are drawn from one state begin alike.


def on_to_empty(module: Module, *_: Any, recurse: bool = True, **__: Any) -> Watch:
    """Memory that nothing sets may hold zeros, or old weights, by luck. NaN always shows, and the pin overwrites it."""
    yield None
    if is_asked_for("weights") and settings().replay and settings().first_step == 1 and not training.has_begun:
        for tensor in (*module.parameters(recurse=recurse), *module.buffers(recurse=recurse)):
            if tensor.dtype in DTYPES:
                local_part(tensor).fill_(math.nan)


def _moments(flat: Tensor) -> Record:
    sample = flat[:: len(flat) // _BLOCK | 1].to("cpu", torch.float64)
    squares = (sample - sample.mean()).square()
    variance, head = float(squares.mean()), flat[:_HEAD].to("cpu", torch.float64)
    return {
        "mean": number(float(sample.mean())),
        "spread": number(math.sqrt(variance)),
        "kurtosis": number(float((squares / variance).square().mean())) if variance > 0 else 0,
        "head": f"{checksum(head):08x}" if len(head.unique()) > 3 else "",
    }


def _compared(piece: Piece, whole: Tensor) -> Record:
    own, due = off_xla(piece.data).reshape(-1), place_in(whole, piece).reshape(-1)
    record: Record = {"place": f"{piece.box and piece.box[0]} {piece.begin or 0}", "elements": len(own)}
    record["dtype"] = max((DTYPES.get(t.dtype, "fp64") for t in (own, due)), key=[*DTYPES.values()].index)
    changed, apart, size = 0, 0.0, 0.0
    for ours, theirs in zip(own.split(_BLOCK), due.split(_BLOCK)):
        if not (ours.dtype == theirs.dtype and torch.equal(ours, theirs.to(ours.device))):
            wide = theirs.to(torch.float64)
            difference = (ours.to("cpu", torch.float64) - wide)[wide.isfinite()]  # A mask may hold infinities.
            changed, apart = changed + int(difference.count_nonzero()), apart + float(difference.dot(difference))
    if not changed:
        return record | {"own": {"head": (head := _moments(own[:_HEAD])["head"])}, "due": {"head": head}}
    for theirs in due.split(_BLOCK):
        size += float(theirs.to(torch.float64).nan_to_num(0, 0, 0).square().sum())
    record.update(changed=changed, distance=number(math.sqrt(apart)), norm=number(math.sqrt(size)))
    return record | {"own": _moments(own), "due": _moments(due)}


def note_start(weights: Mapping[str, Weight], wholes: Mapping[str, Tensor], prefix: str = "") -> None:
    records = [
        {"name": prefix + name, **_compared(piece, wholes[name])}
        for name, weight in weights.items()
        for piece in weight.values()
        if name in wholes and piece.shape == wholes[name].shape and piece.partial is None
    ]
    trace.fact("start", [*(trace.known("start") or ()), *records])


def _digests_of(weights: Mapping[str, Weight]) -> dict[int, list[int]]:
    """By the identity of each that has its values by now."""
    made = (weight for weight in weights.values() if not torch.nn.parameter.is_lazy(weight.tensor))
    return {weight.identity: [checksum(piece.data) for piece in weight.values()] for weight in made}


class TrialPasses:
    """Finds the tensors that a pass before the training has changed, so that they depend on its rows."""

    def __init__(self) -> None:
        self.moved: set[int] = set()
        self._tried: weakref.WeakSet[Module] = weakref.WeakSet()
        self._before: dict[int, list[int]] | None = None

    def before(self, module: Module, tensors: Callable[[], Mapping[str, Weight]]) -> None:
        if module not in self._tried:
            self._tried.add(module)
            self._before = _digests_of(tensors())

    def forget(self) -> None:
        self._before = None

    def after(self, weights_and_buffers: Callable[[], tuple[Mapping[str, Weight], Mapping[str, Weight]]]) -> None:
        before, self._before = self._before, None
        if before is not None:
            weights, buffers = map(_digests_of, weights_and_buffers())
            self.moved.update(key for key, now in weights.items() if before.get(key, now) != now)
            self.moved.update(key for key, now in buffers.items() if before.get(key) != now)
