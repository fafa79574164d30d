"""The tensors in a batch, and fingerprints of its rows that depend on neither the batch nor its padding."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from gradgate._probe.sketch import checksum, unordered_digest
from gradgate._probe.weights import local_part


def parts(value: object) -> Mapping[Any, Any] | None:
    """What a container holds, by key. None for anything else."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if isinstance(value, (Tensor, torch.nn.Module, type)) or not hasattr(value, "__dict__"):
        return None
    fields = vars(value)
    is_record = dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace)
    return fields if is_record or any(isinstance(field, Tensor) for field in fields.values()) else None


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta)


def tensors(value: object, name: object = None, depth: int = 0) -> Iterator[tuple[object, Tensor]]:
    """Those that can have rows, each with its key."""
    if isinstance(value, Tensor):
        if is_dense(value) and value.dim() and value.numel():
            yield name, value
    elif depth < 5:
        for key, item in (parts(value) or {}).items():
            yield from tensors(item, key, depth + 1)


def storage_of(tensor: Tensor) -> int:
    """The same number for all views of one tensor."""
    return int(local_part(tensor).untyped_storage()._cdata)


class Rows:
    """The rows of a batch are those of `input_ids`, or else of its first tensor."""

    def __init__(self, batch: object) -> None:
        found = list(tensors(batch))
        named = dict(found)
        self.lead = named.get("input_ids", found[0][1] if found else None)
        self._mask = named.get("attention_mask")

    def __len__(self) -> int:
        return 0 if self.lead is None else len(local_part(self.lead))

    @property
    def are_samples(self) -> bool:
        """An activation is no sample, nor is a leaf that stands in for one."""
        return self.lead is not None and not self.lead.requires_grad

    def content(self, padding: set[int]) -> int:
        """A digest of the tokens that adds up over the rows, however they are cut or packed."""
        if self.lead is None:
            return 0
        values = local_part(self.lead)
        if self._mask is not None and self._mask.shape == self.lead.shape:
            values = values * (local_part(self._mask) != 0).to(values.device)
        for token in () if values.is_floating_point() else padding:
            values = values * (values != token)
        return unordered_digest(values)

    def spans(self, padding: set[int]) -> list[tuple[int, int]]:
        """Where each row begins and ends without its padding. `padding` holds the tokens that may pad a row."""
        rows = self._flat
        if self._mask is not None and self.lead is not None and self._mask.shape == self.lead.shape:
            real = local_part(self._mask).cpu().reshape(rows.shape) != 0
        else:
            real = rows != 0
            for token in () if rows.is_floating_point() or rows.shape[1] == 1 else padding:
                real &= rows != token
        # Padding is only at the ends: a zero between two other values counts.
        marks = real.byte()
        begins, ends = marks.argmax(1).tolist(), ((rows.shape[1] - marks.flip(1).argmax(1)) * real.any(1)).tolist()
        return list(zip(begins, ends))

    def fingerprints(self, padding: set[int]) -> list[str]:
        """One for each row: empty if the row is all padding."""
        if not len(self):
            return []
        rows = (self._flat.float() if self._flat.is_floating_point() else self._flat).contiguous()
        spans = zip(rows.unbind(), self.spans(padding))
        return [f"{end - begin:x}-{checksum(row[begin:end]):08x}" if end else "" for row, (begin, end) in spans]

    @cached_property
    def _flat(self) -> Tensor:
        return local_part(self.lead).cpu().reshape(len(self), -1)
