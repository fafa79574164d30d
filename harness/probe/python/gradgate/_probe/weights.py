"""One of the user's parameters, and the pieces of it and of its gradient that this rank holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gradgate._probe.sketch import DTYPES, Piece, describe, nudged
from gradgate._trace import CannotProbeError, Record


def _shard_of(tensor: Any) -> list[Piece]:
    """A DTensor's local part, placed without asking any other rank."""
    mesh, shape = tensor.device_mesh, tuple(tensor.shape)
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        return []
    offset, size = [0] * len(shape), list(shape)
    partial, scale = None, 1.0
    # A strided shard is how FSDP splits again what tensor parallelism has split, so it comes last.
    for axis, placement in sorted(enumerate(tensor.placements), key=lambda item: hasattr(item[1], "split_factor")):
        parts, index = mesh.size(axis), coordinate[axis]
        if placement.is_partial():
            if placement.reduce_op not in ("sum", "avg"):
                raise CannotProbeError(f"a DTensor placed as {placement} is not a sum of its parts")
            partial = (partial or 0) * parts + index
            scale /= parts if placement.reduce_op == "avg" else 1
        elif not placement.is_replicate():
            length = size[placement.dim]
            chunk = -(-length // parts)
            offset[placement.dim] += min(index * chunk, length)
            size[placement.dim] = max(0, min(chunk, length - index * chunk))
    local = local_part(tensor)
    return [Piece(local, shape, (tuple(offset), tuple(size)), partial=partial, scale=scale)] if local.numel() else []


def local_part(tensor: Any) -> Tensor:
    local = getattr(tensor, "_local_tensor", tensor)
    if hasattr(local, "trigger_wait"):  # The result of a collective that the training has already started.
        local = local.trigger_wait()
    if hasattr(local, "__tensor_flatten__"):  # Such as the wrappers that cast a weight to float8 when it is used.
        inner = [getattr(local, name) for name in local.__tensor_flatten__()[0]]
        local = next((part for part in inner if (part.shape, part.dtype) == (local.shape, local.dtype)), local)
    result: Tensor = local.detach()
    return result


def pieces_of(tensor: Tensor | None) -> list[Piece]:
    if tensor is None or tensor.numel() == 0 or tensor.is_meta:
        return []
    if hasattr(tensor, "device_mesh"):
        return _shard_of(tensor)
    data = local_part(tensor)
    if hasattr(data, "__tensor_flatten__") and not tensor.requires_grad:  # Quantized and frozen.
        return []
    if data.layout != torch.strided:
        data = data.to_dense()
    if data.is_complex():
        data = torch.view_as_real(data.resolve_conj())
    return [Piece(data, tuple(data.shape))] if data.dtype in DTYPES else []


def scalar_of(value: Any) -> Tensor | None:
    """A number that this rank knows by itself, as a tensor: reading it at once would stall a GPU."""
    if not isinstance(value, Tensor):
        return None if value is None else torch.tensor(float(value), dtype=torch.float64, device="cpu")
    if value.numel() != 1 or not all(placement.is_replicate() for placement in getattr(value, "placements", ())):
        return None
    return local_part(value).clone()


def tensor_records(kind: str, pieces: Mapping[str, list[Piece]]) -> list[Record]:
    """Give it all the tensors at once, by name: each call waits for the GPU."""
    names = (name for name, own in pieces.items() for _ in own)
    described = describe((piece for own in pieces.values() for piece in own), digest=kind != "gradient")
    return [{"type": "tensor", "kind": kind, "name": name, **fields} for name, fields in zip(names, described)]


def place_in(whole: Tensor, piece: Piece) -> Tensor:
    """The elements of a whole tensor that a piece stands for."""
    for axis, (offset, size) in enumerate(zip(*piece.box or ())):
        whole = whole.narrow(axis, offset, size)
    return whole if piece.begin is None else whole.reshape(-1).narrow(0, piece.begin, piece.data.numel())


class Weight:
    """A plain parameter or a DTensor. Frameworks that keep the data elsewhere have subclasses."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor  # What an optimizer holds, to update this weight.
        self.identity = id(tensor)  # Tied weights have the same.

    def values(self) -> list[Piece]:
        return pieces_of(self.tensor)

    def gradients(self) -> list[Piece]:
        return pieces_of(self.tensor.grad)

    def copies(self) -> list[Piece]:
        """Every place that the next forward pass may read the weight from."""
        return self.values()

    def export(self) -> list[Piece]:
        """This rank's pieces, copied to the CPU."""
        return [replace(piece, data=piece.data.to("cpu", copy=True)) for piece in self.values()]

    def assign(self, whole: Tensor) -> bool:
        """Takes this rank's part of a whole tensor, if its shape fits. Call `refresh_master_weights` after the last."""
        copies = self.copies()
        if any(piece.shape != whole.shape or piece.partial is not None for piece in copies):
            return False
        for piece in copies:
            piece.data.data.copy_(place_in(whole, piece).reshape(piece.data.shape))
        return True

    def nudge(self, size: float, seed: int) -> None:
        copies = self.copies()
        for piece, data in [(piece, nudged(piece, size, seed)) for piece in copies]:  # Copies may share their memory.
            piece.data.data.copy_(data)


# Each is given a module, and returns by their names those of its own parameters that its framework has taken over.
# None hides a parameter that the framework added.
Resolver = Callable[[torch.nn.Module], dict[str, "Weight | None"]]
resolvers: list[Resolver] = []

# Each has the optimizers of its framework copy the model's weights again.
master_refreshers: list[Callable[[], None]] = []


def refresh_master_weights() -> None:
    for refresh in master_refreshers:
        refresh()
