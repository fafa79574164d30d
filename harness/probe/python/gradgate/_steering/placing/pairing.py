"""Pairs the weights of two programs that hold one model: renamed, fused, split, stacked or transposed.

Equal values decide. A bias follows its matrix. What is left goes by names and by order, and the judge is told of it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import reduce
from importlib import import_module
from itertools import accumulate

import torch
from torch import Tensor

from gradgate._probe.hooks import unwatched
from gradgate._probe.models import Inventory
from gradgate._probe.shards import shape_of
from gradgate._steering.placing.regrouped import Numbering
from gradgate._trace import CannotProbeError

_KEY_ELEMENTS = 6
_SAMPLED_ELEMENTS = 32
Held = dict[str, "Tensor | str"]  # For each own weight, the reference's name for it, or the numbers of its elements.


def converted(function: str, inventory: Inventory, wholes: Mapping[str, Tensor]) -> Held:
    """The user's function is given the elements' numbers, and so shows where it puts each."""
    module, _, path = function.partition(":")
    numbering = Numbering(wholes)
    try:
        with unwatched():
            convert = reduce(getattr, path.split("."), import_module(module))
            given = convert({name: numbering.of(name).double() + 1 for name in wholes})  # type: ignore[operator]
    except Exception as error:
        raise CannotProbeError(f"`subject.convert` names {function}, which raised {error!r}") from error
    held: Held = {}
    for name, weight in inventory.weights.items():
        numbers = given.get(name)
        if not isinstance(numbers, Tensor) or numbers.shape != shape_of(weight):
            raise CannotProbeError(f"{function} gives no `{name}` of the shape {list(shape_of(weight))}")
        if not (numbers.eq(numbers.round()) & numbers.ge(0) & numbers.le(numbering.count)).all():
            raise CannotProbeError(f"{function} computes `{name}`, and may only rename, move and pad elements")
        held[name] = numbers.long() - 1
    return held


def _tail(name: str) -> tuple[list[str], list[str]]:
    return re.findall(r"(?<![^.])\d+(?![^.])", name), name.split(".")[-2:]


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _are_equal(one: Tensor, other: Tensor) -> bool:
    coarser = min(one.dtype, other.dtype, key=lambda dtype: dtype.itemsize)
    return one.shape == other.shape and all(
        torch.equal(a.to(coarser), b.to(coarser))
        for a, b in ((one[(0,) * one.dim()], other[(0,) * one.dim()]), (one, other))
    )


def _is_constant(tensor: Tensor) -> bool:
    return bool(tensor.min() == tensor.max())


def _turns(tensor: Tensor) -> list[Tensor]:
    """Its matrices as they lie, and transposed. A kernel is one row for each output."""
    return [tensor, tensor.mT, tensor.flatten(1)] if tensor.dim() > 2 else [tensor, tensor.mT]


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


class Pairing:
    def __init__(self, inventory: Inventory, wholes: Mapping[str, Tensor]) -> None:
        self.guessed: list[str] = []
        # By the reference's names. Right or wrong, these leave the start as it is.
        self.guessed_constants: list[str] = []
        self._wholes, self._numbering = wholes, Numbering(wholes)
        pieces = {name: own for name, weight in inventory.weights.items() if (own := weight.values())}
        self._shapes = {name: own[0].shape for name, own in pieces.items()}
        self._values = {
            name: own[0].data.cpu()
            for name, own in pieces.items()
            if len(own) == 1 and own[0].data.shape == own[0].shape
        }
        self._held: Held = {}
        self._free = dict(wholes)

    def find(self) -> Held:
        """Nothing unless each element of the reference's has one place here."""
        if sum(map(math.prod, self._shapes.values())) != self._numbering.count:
            return {}
        has_same_names = all(name in self._wholes and self._wholes[name].shape == s for name, s in self._shapes.items())
        if has_same_names and not any(map(self._is_transposed, self._values)):
            return {}
        for step in (self._by_whole_values, self._by_rows, self._by_names, self._by_order):
            step()
        if self._open() or self._free:
            return {}
        kept = [name for name in self.guessed if self._keeps_its_values(name)]
        self.guessed = [name for name in self.guessed if name not in kept and not self._is_borne_out(name)]
        self.guessed_constants = [str(self._held[name]) for name in kept]
        return self._held

    def _keeps_its_values(self, name: str) -> bool:
        other, own = self._held[name], self._values.get(name)
        return own is not None and isinstance(other, str) and _are_equal(own, self._wholes[other])

    def _is_borne_out(self, name: str) -> bool:
        """Whether a sample of its elements have the values of those that the order paired them with."""
        numbers, own = self._held[name], self._values.get(name)
        if own is None or isinstance(numbers, str) or _is_constant(own):
            return False
        every = max(own.numel() // _SAMPLED_ELEMENTS, 1)
        theirs = [self._numbering.value(number) for number in numbers.flatten()[::every].tolist()]
        return _are_equal(own.flatten()[::every], torch.stack(theirs))

    def _is_transposed(self, name: str) -> bool:
        own, whole = self._values[name], self._wholes[name]
        return own.dim() == 2 and not _are_equal(own, whole) and _are_equal(own, whole.mT)

    def _open(self) -> list[str]:
        return [name for name in self._shapes if name not in self._held]

    def _rename(self, name: str, other: str) -> None:
        self._held[name] = other
        del self._free[other]

    def _by_whole_values(self) -> None:
        for name, own in self._values.items():
            equal = (
                [] if _is_constant(own) else [other for other, whole in self._free.items() if _are_equal(own, whole)]
            )
            if equal:  # Layers may be copies of one another.
                self._rename(name, max(equal, key=lambda other: _tail(other) == _tail(name)))

    def _by_rows(self) -> None:
        matrices = [name for name in self._open() if name in self._values and self._values[name].dim() > 1]
        index: dict[tuple[float, ...], list[tuple[str, int, int]]] = {}
        for other, whole in self._free.items() if matrices else ():
            for turn, lying in enumerate(_turns(whole) if whole.dim() > 1 and not _is_constant(whole) else ()):
                for row, key in enumerate(self._keys(lying)):
                    index.setdefault(key, []).append((other, turn, row))
        taken: set[tuple[str, int, int]] = set()
        for name in matrices:
            for turn, lying in enumerate(_turns(self._values[name])):
                if found := self._places(lying, index, taken):
                    self._take_rows(name, turn, lying, found)
                    taken.update(found)
                    break
        for other in {other for other, _, _ in taken}:
            del self._free[other]

    @staticmethod
    def _keys(tensor: Tensor) -> list[tuple[float, ...]]:
        starts = _rows(tensor[..., :_KEY_ELEMENTS]).bfloat16().tolist()
        return [(tensor.shape[-1], *start) for start in starts]

    def _places(
        self,
        lying: Tensor,
        index: Mapping[tuple[float, ...], list[tuple[str, int, int]]],
        taken: set[tuple[str, int, int]],
    ) -> list[tuple[str, int, int]]:
        """Where the reference has each row. Rows that begin alike are taken in their order."""
        found: dict[tuple[str, int, int], None] = {}
        for key in self._keys(lying):
            place = next((place for place in index.get(key, ()) if place not in taken and place not in found), None)
            if place is None:
                return []
            found[place] = None
        return list(found)

    def _take_rows(self, name: str, turn: int, lying: Tensor, found: list[tuple[str, int, int]]) -> None:
        tables = {(other, way): _rows(_turns(self._numbering.of(other))[way]) for other, way in {p[:2] for p in found}}
        numbers = torch.stack([tables[other, way][row] for other, way, row in found]).view(lying.shape)
        self._held[name] = numbers.mT if turn == 1 else numbers.view(self._shapes[name])
        bias = name.removesuffix("weight") + "bias"
        theirs = {other: other.removesuffix("weight") + "bias" for other, _ in tables}
        fits = all(
            theirs[o] in self._wholes and self._wholes[theirs[o]].numel() == len(t) for (o, _), t in tables.items()
        )
        if bias in self._values and bias not in self._held and self._values[bias].numel() == len(found) and fits:
            rows = [self._numbering.first[theirs[other]] + row for other, _, row in found]
            self._held[bias] = torch.tensor(rows, device="cpu").view(self._shapes[bias])
            for other in theirs.values():
                self._free.pop(other, None)

    def _by_names(self) -> None:
        for likeness in (str, _tail):
            for name in self._open():
                fitting = [other for other, whole in self._free.items() if whole.shape == self._shapes[name]]
                if len(alike := [other for other in fitting if likeness(other) == likeness(name)]) == 1:
                    self._rename(name, alike[0])

    def _by_order(self) -> None:
        while names := self._open():
            name, shape = names[0], self._shapes[names[0]]
            kin = [other for other in self._free if _leaf(other) == _leaf(name)] or list(self._free)
            same = [other for other in kin if self._wholes[other].shape == shape]
            own = self._values.get(name)
            equal = [other for other in same if own is not None and _are_equal(own, self._wholes[other])]
            if len(equal) != 1:
                self.guessed.append(name)
            if equal or (same and same[0] == kin[0]):
                self._rename(name, (equal or same)[0])
            elif not (own is not None and kin and self._regroups(name, kin)):
                if not same:
                    return
                self._rename(name, same[0])

    def _regroups(self, name: str, kin: list[str]) -> bool:
        """Whether it joins or transposes the reference's next weights, or is the first part of one."""
        shape, first = self._shapes[name], self._wholes[kin[0]]
        sizes = list(accumulate(self._wholes[other].numel() for other in kin))
        if first.dim() == 2 and first.mT.shape == shape:
            self._held[name], used = self._numbering.of(kin[0]).mT, kin[:1]
        elif math.prod(shape) in sizes[1:] and (len(shape) == 1 or first.shape[-1] == shape[-1]):
            used = kin[: sizes.index(math.prod(shape)) + 1]
            self._held[name] = torch.cat([self._numbering.of(other).flatten() for other in used]).view(shape)
        else:
            own = [other for other in self._open() if _leaf(other) == _leaf(name)]
            sizes = list(accumulate(math.prod(self._shapes[other]) for other in own))
            if first.numel() not in sizes[1:]:
                return False
            parts = self._numbering.of(kin[0]).flatten().tensor_split(sizes[: sizes.index(first.numel())])
            self._held.update((other, part.view(self._shapes[other])) for other, part in zip(own, parts))
            used = kin[:1]
        for other in used:
            del self._free[other]
        return True
