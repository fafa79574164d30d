"""The sketch and the nudge of a piece of a tensor (docs/trace-format.md)."""

from __future__ import annotations

import base64
import ctypes
import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from gradgate._trace import CannotProbeError, Record, number

DTYPES = {torch.float64: "fp64", torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}

_MOST_COLUMNS = 4096
_CPU_BLOCK = 1 << 16  # Elements widened to fp64 at a time: they stay in the cache, and take no memory to speak of.
_GPU_BLOCK = 1 << 22

Sizes = tuple[int, ...]


@dataclass
class Piece:
    """What one rank holds of a tensor: all of it, a box of it, or a flat range of either."""

    data: Tensor
    shape: Sizes
    box: tuple[Sizes, Sizes] | None = None  # Its offset and its size.
    begin: int | None = None  # Where `data` starts, if it is a flat range.
    partial: int | None = None
    scale: float = 1.0  # The piece's value is `data` times this.


@dataclass(frozen=True)
class _Columns:
    """Elements `begin` to `end` of each row of a box."""

    shape: Sizes
    offset: Sizes
    size: Sizes
    begin: int
    end: int

    def indices(self) -> Tensor:
        local = torch.arange(self.begin, self.end, device="cpu")
        whole, stride = torch.zeros_like(local), 1
        for length, offset, size in zip(self.shape[::-1], self.offset[::-1], self.size[::-1]):
            whole += (local % size + offset) * stride
            local, stride = local // size, stride * length
        return whole


def _mix(x: Tensor) -> Tensor:
    """SplitMix64, on the signed integers that torch has."""

    def fold(z: Tensor, bits: int) -> Tensor:
        return z ^ ((z >> bits) & ((1 << (64 - bits)) - 1))

    z = x + (0x9E3779B97F4A7C15 - (1 << 64))
    z = fold(z, 30) * (0xBF58476D1CE4E5B9 - (1 << 64))
    z = fold(z, 27) * (0x94D049BB133111EB - (1 << 64))
    return fold(z, 31)


def _signs(keys: Tensor, count: int) -> Tensor:
    bits = (_mix(keys)[None, :] >> torch.arange(count, device="cpu")[:, None]) & 1
    return (1 - 2 * bits).to(torch.float64)


@lru_cache(maxsize=32)
def _row_signs(first: int, count: int, device: torch.device) -> Tensor:
    return _signs(3 * torch.arange(first, first + count, device="cpu"), 16).to(device)


@lru_cache(maxsize=16)
def _column_signs(columns: _Columns, device: torch.device) -> Tensor:
    keys = 3 * columns.indices()
    return torch.cat([_signs(keys + 1, 64), _signs(keys + 2, 64)]).to(device)


def _matrices(piece: Piece, flat: Tensor) -> Iterator[tuple[Tensor, int, _Columns]]:
    """Cuts a piece into views that are matrices, each with its first row and its columns in the whole tensor."""
    shape = piece.shape
    offset, size = piece.box or ((0,) * len(shape), shape)
    if len(shape) < 2:
        shape, offset, size = (1, *shape), (0, *offset), (1, *size)
    width, begin, done = math.prod(size[1:]), piece.begin or 0, 0
    if begin + len(flat) > math.prod(size) or (piece.begin is None and len(flat) != math.prod(size)):
        raise CannotProbeError(f"a piece of {len(flat)} elements does not fit its tensor of shape {list(piece.shape)}")
    while done < len(flat):
        row, column = divmod(begin + done, width)
        length = min(width - column, len(flat) - done)
        rows = (len(flat) - done) // width if length == width else 1
        matrix = flat[done : done + rows * length].view(rows, length)
        for left in range(0, length, _MOST_COLUMNS):
            right = min(left + _MOST_COLUMNS, length)
            columns = _Columns(shape[1:], offset[1:], size[1:], column + left, column + right)
            yield matrix[:, left:right], offset[0] + row, columns
        done += rows * length


def _workplace(data: Tensor) -> tuple[torch.device, int]:
    """Where to compute, and on how many elements at a time. Other accelerators may lack fp64."""
    return (data.device, _GPU_BLOCK) if data.is_cuda else (torch.device("cpu"), _CPU_BLOCK)


def measure(piece: Piece) -> tuple[float, list[float]]:
    """The norm and the sketch of a piece."""
    device, block = _workplace(piece.data)
    sketch = torch.zeros(16, 8, 1, dtype=torch.float64, device=device)
    squares = [torch.zeros((), dtype=torch.float64, device=device)]
    for matrix, first_row, columns in _matrices(piece, piece.data.detach().reshape(-1)):
        height, width = matrix.shape
        stride = block // width
        folded = torch.zeros(16, width, dtype=torch.float64, device=device)
        for rows, signs in zip(matrix.split(stride), _row_signs(first_row, height, device).split(stride, 1)):
            wide = rows.to(device).to(torch.float64)
            folded.addmm_(signs, wide)
            wide = wide.reshape(-1)
            squares.append(wide.dot(wide))
        sketch += (_column_signs(columns, device).view(16, 8, width) * folded[:, None, :]).sum(2, keepdim=True)
    norm = math.sqrt(torch.stack(squares).sum().item())
    return norm * piece.scale, (sketch.view(-1) * piece.scale).tolist()


def checksum(data: Tensor) -> int:
    """The CRC-32 of a tensor's elements in row-major order, without NumPy and without a copy of the whole."""
    value = 0
    for part in data.detach().reshape(-1).split(_GPU_BLOCK) if data.numel() else ():
        host = part.cpu().contiguous()
        value = zlib.crc32((ctypes.c_char * host.nbytes).from_address(host.data_ptr()), value)
    return value


def describe(piece: Piece, *, digest: bool) -> Record:
    """The fields of a `tensor` record that come from the piece."""
    norm, sketch = measure(piece)
    record: Record = {"shape": piece.shape, "dtype": DTYPES[piece.data.dtype], "norm": number(norm)}
    record["sketch"] = base64.b64encode(struct.pack("<128d", *sketch)).decode()
    if piece.box is not None and piece.box[1] != piece.shape:
        record["offset"], record["size"] = piece.box
    if piece.begin is not None and piece.data.numel() != math.prod(piece.shape):
        record["range"] = [piece.begin, piece.begin + piece.data.numel()]
    if piece.partial is not None:
        record["partial"] = piece.partial
    if digest:
        record["digest"] = f"{checksum(piece.data):08x}"
    return record


def nudged(piece: Piece, size: float, seed: int) -> Tensor:
    """A copy of the piece's data, with each element moved by `size` times itself."""
    device, block = _workplace(piece.data)
    result = piece.data.detach().clone(memory_format=torch.contiguous_format)
    for matrix, first_row, columns in _matrices(piece, result.view(-1)):
        stride = block // matrix.shape[1]
        across = size * _column_signs(columns, device)[seed % 128]
        down = _row_signs(first_row, len(matrix), device)[seed % 16]
        for rows, signs in zip(matrix.split(stride), down.split(stride)):
            wide = rows.to(device).to(torch.float64)
            rows.copy_(wide + signs[:, None] * across * wide)
    return result
