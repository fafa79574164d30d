"""The sketch and the nudge of a piece of a tensor (docs/reference/trace-format.md)."""

from __future__ import annotations

import base64
import ctypes
import io
import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from gradgate._probe.lazy import finish, off_xla
from gradgate._trace import CannotProbeError, Record, number

DTYPES = {torch.float64: "fp64", torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}

_CPU = torch.device("cpu")
_MOST_COLUMNS = 4096
_KEPT_BLOCKS = 16
_WIDE_COLUMNS = 1 << 16  # On a GPU, for rows whose signs are too many to keep: each block costs some 60 launches.
_CPU_BLOCK = 1 << 16  # Elements widened to fp64 at a time: they stay in the cache, and take no memory to speak of.
_GPU_BLOCK = 1 << 24  # Enough work to hide the cost of launching it.
_FOLD = 1024
_TABLE_ROWS = 4096
WORDS = {2: torch.int16, 4: torch.int32, 8: torch.int64}

Sizes = tuple[int, ...]


@dataclass
class Piece:
    """What one rank holds of a tensor: all of it, a box of it, or a flat range of either."""

    data: Tensor  # Detached.
    shape: Sizes
    box: tuple[Sizes, Sizes] | None = None  # Its offset and its size.
    begin: int | None = None  # Where `data` starts, if it is a flat range.
    partial: int | None = None
    scale: float = 1.0  # The piece's value is `data` times this.


class _Columns(NamedTuple):
    """Elements `begin` to `end` of each row of a box."""

    shape: Sizes
    offset: Sizes
    size: Sizes
    begin: int
    end: int

    def indices(self, device: torch.device) -> Tensor:
        local = torch.arange(self.begin, self.end, device=device)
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


def random_signs(keys: Tensor, count: int) -> Tensor:
    bits = (_mix(keys) >> torch.arange(count, device=keys.device).unsqueeze(1)) & 1
    return (1 - 2 * bits).to(torch.float64)


@lru_cache(maxsize=32)
def _row_signs(first: int, count: int, device: torch.device) -> Tensor:
    return random_signs(3 * torch.arange(first, first + count, device=device), 16)


def _new_column_signs(columns: _Columns, device: torch.device) -> Tensor:
    keys = 3 * columns.indices(device)
    return torch.cat([random_signs(keys + 1, 64), random_signs(keys + 2, 64)]).view(16, 8, -1)


_kept_column_signs = lru_cache(maxsize=_KEPT_BLOCKS)(_new_column_signs)


def _column_signs(columns: _Columns, device: torch.device) -> Tensor:
    return (_new_column_signs if columns.end - columns.begin > _MOST_COLUMNS else _kept_column_signs)(columns, device)


def _matrices(piece: Piece, flat: Tensor) -> Iterator[tuple[Tensor, int, _Columns]]:
    """Cuts a piece into views that are matrices, each with its first row and its columns in the whole tensor."""
    shape = piece.shape
    offset, size = piece.box or ((0,) * len(shape), shape)
    if len(shape) < 2:
        shape, offset, size = (1, *shape), (0, *offset), (1, *size)
    width, begin, count, done = math.prod(size[1:]), piece.begin or 0, flat.numel(), 0
    if begin + count > math.prod(size) or (piece.begin is None and count != math.prod(size)):
        raise CannotProbeError(f"a piece of {count} elements does not fit its tensor of shape {list(piece.shape)}")
    while done < count:
        row, column = divmod(begin + done, width)
        length = min(width - column, count - done)
        rows = (count - done) // width if length == width else 1
        matrix = (flat if rows * length == count else flat[done : done + rows * length]).view(rows, length)
        most = _WIDE_COLUMNS if length > _KEPT_BLOCKS * _MOST_COLUMNS and not flat.is_cpu else _MOST_COLUMNS
        for left in range(0, length, most):
            right = min(left + most, length)
            columns = _Columns(shape[1:], offset[1:], size[1:], column + left, column + right)
            yield matrix if length <= most else matrix.narrow(1, left, right - left), offset[0] + row, columns
        done += rows * length


def _blocks(matrix: Tensor, first_row: int) -> Iterable[tuple[Tensor, Tensor]]:
    """Runs of rows, each with its 16 sign vectors, which lie where the work is to be done."""
    device, block = (matrix.device, _GPU_BLOCK) if matrix.is_cuda else (_CPU, _CPU_BLOCK)  # Others may lack fp64.
    height, width = matrix.shape
    signs, stride = _row_signs(first_row, height, device), block // width
    return [(matrix, signs)] if height <= stride else zip(matrix.split(stride), signs.split(stride, 1))


def _total(terms: list[Tensor]) -> Tensor:
    return terms[0] if len(terms) == 1 else torch.stack(terms).sum(0)


def _measured(piece: Piece) -> list[Tensor]:
    """The sketch and the sum of squares, left on the device. A small tensor's cost is the number of calls to torch."""
    sketches, squares = [], []
    for matrix, first_row, columns in _matrices(piece, piece.data.reshape(-1)):
        folded = None
        for rows, signs in _blocks(matrix, first_row):
            wide = rows.to(signs.device).double()
            folded = signs.mm(wide) if folded is None else folded.addmm_(signs, wide)
            wide = wide.reshape(-1)
            squares.append(wide.dot(wide))
        if folded is not None:
            sketches.append(torch.linalg.vecdot(_column_signs(columns, folded.device), folded.unsqueeze(1)))
    return [_total(sketches) if piece.scale == 1 else _total(sketches) * piece.scale, _total(squares)]


def _condensed(data: Tensor) -> Tensor:
    """Far fewer elements, that change with any bit of these."""
    if data.numel() < 16 * _FOLD or data.element_size() not in WORDS:
        return data
    # Sums across and down a table of the words are several times faster than a CRC of them all, and stay on the
    # device. Changes cancel in both only if there are four or more, matched, at the corners of rectangles.
    words = data.reshape(-1).view(WORDS[data.element_size()])
    count, size = words.numel(), _TABLE_ROWS * _FOLD
    full, last, rest = words.tensor_split([count - count % size, count - count % _FOLD])
    groups = [full.view(-1, _TABLE_ROWS, _FOLD), last.view(1, len(last) // _FOLD, _FOLD)]
    sums = [torch.cat([g.sum(axis, dtype=g.dtype) for axis in (1, 2)], 1).view(-1) for g in groups if g.numel()]
    return torch.cat([*sums, rest])


def _bytes_of(tensor: Tensor) -> bytes:
    """In row-major order. For a tensor on a GPU this is a transfer, which waits for the device. Needs no NumPy."""
    host = tensor.cpu().contiguous()
    if not host.data_ptr():
        raise CannotProbeError(f"the elements of a tensor of class {type(tensor).__name__} cannot be read")
    return ctypes.string_at(host.data_ptr(), host.nbytes)


def _fetched(tensors: list[Tensor]) -> list[bytes]:
    """The bytes of each, with one transfer from each GPU."""
    found = [b"" if tensor.is_cuda else _bytes_of(tensor) for tensor in tensors]
    for device in {tensor.device for tensor in tensors if tensor.is_cuda}:
        indices = [index for index, tensor in enumerate(tensors) if tensor.device == device]
        # A view of one element keeps any stride, and only a stride of 1 can be seen as bytes.
        flat = (tensors[index].contiguous().as_strided([tensors[index].numel()], [1]) for index in indices)
        joined = io.BytesIO(_bytes_of(torch.cat([part.view(torch.uint8) for part in flat])))
        for index in indices:
            found[index] = joined.read(tensors[index].nbytes)
    return found


def checksum(data: Tensor) -> int:
    """A CRC-32 that changes with any bit of the elements, taken in row-major order."""
    return zlib.crc32(_bytes_of(_condensed(off_xla(data))))


def unordered_digest(data: Tensor) -> int:
    """A sum over the elements modulo 2 ** 32, to which a zero adds nothing."""
    data = off_xla(data)
    if data.is_floating_point() or data.is_complex():
        return int((data.real.float() + 0.0).view(torch.int32).sum(dtype=torch.int32)) % (1 << 32)
    words = data.long()
    return int((_mix(words) * (words != 0)).sum()) % (1 << 32)


def _placement(piece: Piece) -> Record:
    record: Record = {"shape": piece.shape, "dtype": DTYPES[piece.data.dtype]}
    if piece.box is not None and piece.box[1] != piece.shape:
        record["offset"], record["size"] = piece.box
    if piece.begin is not None and piece.data.numel() != math.prod(piece.shape):
        record["range"] = [piece.begin, piece.begin + piece.data.numel()]
    if piece.partial is not None:
        record["partial"] = piece.partial
    return record


def describe(pieces: Iterable[Piece], *, digest: bool) -> list[Record]:
    """The fields of a `tensor` record that come from each piece, none of them empty. It waits for a GPU only once."""
    started, results = [], []
    pieces = list(pieces)
    finish(piece.data for piece in pieces)
    for held in pieces:
        piece = held if (data := off_xla(held.data)) is held.data else replace(held, data=data)
        started.append((_placement(piece), piece.scale))
        results += _measured(piece) + ([_condensed(piece.data)] if digest else [])
    fetched = iter(_fetched(results))
    for record, scale in started:
        record["sketch"] = base64.b64encode(next(fetched)).decode()
        record["norm"] = number(math.sqrt(struct.unpack("d", next(fetched))[0]) * scale)
        if digest:
            record["digest"] = f"{zlib.crc32(next(fetched)):08x}"
    return [record for record, _ in started]


def nudged(piece: Piece, size: float, seed: int) -> Tensor:
    """A copy of the piece's data, with each element moved by `size` times itself."""
    result = off_xla(piece.data).clone(memory_format=torch.contiguous_format)
    for matrix, first_row, columns in _matrices(piece, result.view(-1)):
        for rows, signs in _blocks(matrix, first_row):
            across = size * _column_signs(columns, signs.device).view(128, -1)[seed % 128]
            wide = rows.to(signs.device).double()
            rows.copy_(wide + signs[seed % 16, :, None] * across * wide)
    return result
