"""Fingerprints of the rows of a batch, which do not depend on the batch or on its padding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradgate._probe.events import Call, Listener
from gradgate._probe.sketch import checksum
from gradgate._probe.training import training
from gradgate._probe.weights import Weight, local_part
from gradgate._trace import trace


def _tensors(value: object, name: object = None, depth: int = 0) -> Iterator[tuple[object, Tensor]]:
    if isinstance(value, Tensor):
        if value.layout == torch.strided and not (value.is_nested or value.is_meta) and value.dim() and value.numel():
            yield name, value
    elif depth < 4 and isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(item, key, depth + 1)


def fingerprints(inputs: object, padding: set[int]) -> list[str]:
    """Rows are those of `input_ids`, or else of the first tensor. `padding` holds the tokens that may pad a row."""
    found = list(_tensors(inputs))
    named = dict(found)
    batch = named.get("input_ids", found[0][1] if found else None)
    if batch is None or batch.grad_fn is not None:  # What a model has computed is not a sample.
        return []
    rows = local_part(batch).cpu()
    rows = rows.reshape(len(rows), -1)
    mask = named.get("attention_mask")
    if mask is not None and mask.shape == batch.shape:
        real = local_part(mask).cpu().reshape(rows.shape) != 0
    else:
        real = rows != 0
        for token in () if rows.is_floating_point() or rows.shape[1] == 1 else padding:
            real &= rows != token
    rows = (rows.float() if rows.is_floating_point() else rows).contiguous()
    # Padding is only at the ends: a zero between two other values counts.
    marks = real.byte()
    begins, ends = marks.argmax(1).tolist(), ((rows.shape[1] - marks.flip(1).argmax(1)) * real.any(1)).tolist()
    kept = ((row[begin:end], end - begin) for row, begin, end in zip(rows.unbind(), begins, ends) if end)
    return [f"{length:x}-{checksum(row):08x}" for row, length in kept]


class Samples(Listener):
    def __init__(self) -> None:
        self._padding: set[int] = set()
        self._rows: list[str] = []
        self._entry: Module | None = None  # The module that takes the batch, until the backward pass.
        self._entry_rows: dict[bool, list[str]] = {}  # By whether it was in training mode.

    def adopt(self, weights: dict[str, Weight]) -> None:
        indices = (getattr(module, "padding_idx", None) for _, module in training.inventory.modules())
        self._padding = {index for index in indices if isinstance(index, int)}

    def before_forward(self, call: Call) -> None:
        module = call.module
        if call.trains and (self._entry is None or self._entry is module):
            rows = fingerprints((call.args, call.kwargs), self._padding)
            if rows and (self._entry is module or next(module.parameters(), None) is not None):
                self._entry = module
                self._entry_rows.setdefault(module.training, []).extend(rows)

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        # Rows seen in evaluation mode count only if the model trains in that mode.
        self._rows += self._entry_rows.get(True) or self._entry_rows.get(False, [])
        self._entry, self._entry_rows = None, {}

    def before_update(self, step: int, optimizer: Any) -> None:
        if self._rows:
            trace.write("samples", step=step, rows=self._rows)
        self._rows, self._entry, self._entry_rows = [], None, {}
