"""Puts rows of the reference's batches in the place of a script's own."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gradgate._probe.batches import forms
from gradgate._probe.batches import parts as parts_of
from gradgate._steering.pins.stream import Part
from gradgate._steering.pins.trees import SCALARS, as_tensor, key_of, like, rebuilt

IGNORED_LABEL = -100
_MOST_STACKED = 3  # So few times the rows are views or pairs, one block after another. More are a row's own tokens.


def is_one_batch(parts: list[Part]) -> bool:
    return len(parts) == 1 and parts[0].end - parts[0].begin == parts[0].rows


def _padded(pieces: list[Tensor], axis: int, filler: int) -> list[Tensor]:
    widest = [max(sizes) for sizes in zip(*(piece.shape for piece in pieces))]
    gaps = [[0 if n == axis else widest[n] - size for n, size in enumerate(piece.shape)] for piece in pieces]
    widths = [[side for gap in gaps_of[::-1] for side in (0, gap)] for gaps_of in gaps]
    return [torch.nn.functional.pad(piece, width, value=filler) for piece, width in zip(pieces, widths)]


class Cutter:
    """Walks the script's batch and the reference's side by side. Their shapes together show where the rows are."""

    def __init__(self, own_rows: int) -> None:
        self.own_rows = own_rows
        self.doubts: list[str] = []
        self._can_pad = False

    def fill(self, own: Any, parts: list[Part], name: object = "") -> Any:
        if (tensor := as_tensor(own)) is not None:
            return self.fill_tensor(own, tensor, parts, name)
        inner = parts_of(own)
        if inner is None:
            self.leave_scalar(own, parts, name)
            return own
        if self.is_list_of_rows(own, parts):
            return like(own, [row for part in parts for row in part.value[part.begin : part.end]])
        self._can_pad |= any(str(key).endswith("attention_mask") for key in inner)
        filled = {}
        for key, item in inner.items():
            within = [part.of((parts_of(part.value) or {}).get(key_of(key))) for part in parts]
            filled[key] = self.fill(item, within, key if isinstance(key, str) else name)
        return own if all(filled[key] is item for key, item in inner.items()) else rebuilt(own, filled)

    def is_list_of_rows(self, own: Any, parts: list[Part]) -> bool:
        if not isinstance(own, (list, tuple)) or len(own) != self.own_rows:
            return False
        if not all(isinstance(part.value, list) and len(part.value) == part.rows for part in parts):
            return False
        # With two rows, a pair of inputs and labels has the same length as a list of rows.
        has_rows = (isinstance(item, Tensor) and item.shape[:1] == (self.own_rows,) for item in own)
        return parts[0].rows != self.own_rows or not (
            any(has_rows) or any(isinstance(i, (list, tuple)) for i in own[:1])
        )

    def leave_scalar(self, own: Any, parts: list[Part], name: object) -> None:
        is_number = isinstance(own, (int, float))
        if (is_number and own != parts[0].value) or not (own is None or isinstance(own, SCALARS)):
            self.doubt(name, "cannot be divided into rows")

    def fill_tensor(self, own: Any, tensor: Tensor, parts: list[Part], name: object) -> Any:
        axis = self.row_axis(tensor, parts)
        if axis is None:
            if not all(
                isinstance(p.value, Tensor) and torch.equal(tensor.cpu(), p.value.to(tensor.dtype)) for p in parts
            ):
                self.doubt(name, "cannot be divided into rows")
            return own
        joined = self._joined(parts, axis, name)
        return own if joined is None else like(own, joined)

    def row_axis(self, own: Tensor, parts: list[Part]) -> int | None:
        if not all(isinstance(part.value, Tensor) and part.value.dim() == own.dim() > 0 for part in parts):
            return None
        for axis in sorted(range(own.dim()), key=lambda axis: not (axis == 1 and forms.have_time_first)):
            if own.shape[axis] == self.own_rows and all(part.value.shape[axis] == part.rows for part in parts):
                return axis
        times, rest = divmod(len(own), self.own_rows)
        return 0 if times and not rest and all(len(part.value) == times * part.rows for part in parts) else None

    def doubt(self, name: object, what: str) -> None:
        self.doubts.append(f"{f'`{name}` in the' if name else 'a part of the'} batch {what}")

    def _joined(self, parts: list[Part], axis: int, name: object) -> Tensor | None:
        times = parts[0].value.shape[axis] // parts[0].rows
        if times > 1 and (times <= _MOST_STACKED or forms.have_time_first) and not is_one_batch(parts):
            if not forms.have_time_first:  # Or these are labels, flattened with time first.
                self.doubt(name, f"has {times} entries for each row, in an order that is not known")
            blocks = [part.of(part.value.unflatten(0, (times, part.rows))) for part in parts]
            joined = self._joined(blocks, 1, name)
            return None if joined is None else joined.flatten(0, 1)
        pieces = [part.value.narrow(axis, part.begin * times, (part.end - part.begin) * times) for part in parts]
        if len({piece.shape[:axis] + piece.shape[axis + 1 :] for piece in pieces}) > 1:
            if not self._can_pad:
                self.doubt(name, "has rows of several lengths, and no `attention_mask` says how to pad them")
                return None
            pieces = _padded(pieces, axis, IGNORED_LABEL if "label" in str(name) else 0)
        return torch.cat(pieces, axis)
