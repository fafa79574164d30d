"""The tensors that one run records for others to replay. They are the user's private data: the gate deletes them."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gradgate._probe.sketch import Piece
from gradgate._probe.weights import Weight, place_in
from gradgate._settings import settings
from gradgate._trace import CannotProbeError, trace

_VERSION = 1
_save, _load = torch.serialization.save, torch.serialization.load  # Not those that the probe or a script may wrap.


def _path(folder: str, key: str, rank: object) -> str:
    return os.path.join(folder, f"{key}.rank-{rank}.pt")


def _free_bytes() -> int:
    """This rank's share of the disk that the recording is on."""
    os.makedirs(settings().record, 0o700, exist_ok=True)
    return shutil.disk_usage(settings().record).free // trace.world_size


class Store:
    """Values by key, each from every rank that recorded one. A value holds only tensors and Python's plain types."""

    def __init__(self) -> None:
        self.is_full = False
        self._bytes = 0

    def _room(self) -> int:
        return settings().byte_limit // trace.world_size - self._bytes

    def has_room(self, size: int) -> bool:
        """Once something has not fitted, nothing more is kept, so a recording has no gaps."""
        self.is_full |= size > self._room()
        return not self.is_full

    def save(self, key: str, value: object, size: int) -> bool:
        """`size` is the bytes of the value's tensors. Returns false if they would pass the limit."""
        if not self.has_room(size):
            return False
        path = _path(settings().record, key, trace.rank)
        os.makedirs(settings().record, 0o700, exist_ok=True)
        _save({"version": _VERSION, "value": value}, path + ".part")
        os.replace(path + ".part", path)
        self._bytes += os.path.getsize(path)
        return True

    def remove(self, key: str) -> None:
        os.remove(_path(settings().record, key, trace.rank))

    def load(self, key: str) -> list[Any]:
        """In the order of the ranks. The tensors are mapped from their files, so only what is used is read."""
        paths = sorted(glob.glob(_path(glob.escape(settings().replay), key, "*")), key=lambda path: (len(path), path))
        files = [_load(path, map_location="cpu", weights_only=True, mmap=True) for path in paths]
        if any(file["version"] != _VERSION for file in files):
            raise CannotProbeError(f"another version of gradgate recorded {settings().replay}")
        return [file["value"] for file in files]

    def save_weights(self, key: str, weights: Mapping[str, Weight], *, if_room: bool = False) -> bool:
        """With `if_room` they are left out, and the store stays open, if they would take half of the room left."""
        size = sum(piece.data.nbytes for weight in weights.values() for piece in weight.values())
        if (if_room and 2 * size > min(self._room(), _free_bytes())) or not self.has_room(size):
            return False
        return self.save(key, {name: [vars(p) for p in weight.export()] for name, weight in weights.items()}, size)

    def load_weights(self, key: str) -> dict[str, Tensor]:
        """Each weight whole, from the pieces of all ranks."""
        pieces: dict[str, list[Piece]] = {}
        for recorded in reversed(self.load(key)):  # Of replicas, the first rank's is written last.
            for name, fields in recorded.items():
                pieces.setdefault(name, []).extend(Piece(**piece) for piece in fields)
        return {name: _joined(found) for name, found in pieces.items() if found}


def _joined(pieces: list[Piece]) -> Tensor:
    last = pieces[-1]
    if last.data.shape == last.shape:
        return last.data
    whole = last.data.new_zeros(last.shape)
    for piece in pieces:
        box = place_in(whole, replace(piece, begin=None))
        flat = box.reshape(-1)
        flat.narrow(0, piece.begin or 0, piece.data.numel()).copy_(piece.data.reshape(-1))
        box.copy_(flat.view(box.shape))
    return whole


store = Store()
