"""Weights that a script has split or renumbered by hand, each with its place in the model of one device."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from torch.nn import Module

from gradgate._probe.models import Inventory, named_weights, unwrapped
from gradgate._probe.sketch import Piece
from gradgate._probe.weights import Weight
from gradgate._trace import CannotProbeError


class Cut(NamedTuple):
    """The slices of a whole tensor that a shard holds, along one dimension."""

    dim: int
    length: int  # Of the whole.
    runs: tuple[tuple[int, int], ...]  # Each with its first slice and its number of slices, in the shard's order.

    @staticmethod
    def even(dim: int, held: int, index: int, parts: int, blocks: int = 1) -> Cut:
        """Part `index` of each of several blocks, such as the gate and the value of a fused layer."""
        size = held // blocks
        return Cut(dim, held * parts, tuple(((block * parts + index) * size, size) for block in range(blocks)))


class Place(NamedTuple):
    name: str
    cut: Cut | None = None


def _with(sizes: tuple[int, ...], dim: int, size: int) -> tuple[int, ...]:
    return (*sizes[:dim], size, *sizes[dim + 1 :])


def _placed(piece: Piece, cut: Cut) -> Iterator[Piece]:
    """A piece of a shard, as pieces of the whole."""
    dim, shape = cut.dim, _with(piece.shape, cut.dim, cut.length)
    offset, size = piece.box or ((0,) * len(shape), piece.shape)
    local = 0
    for first, count in cut.runs:
        low, high = max(local, offset[dim]), min(local + count, offset[dim] + size[dim])
        box = _with(offset, dim, first + low - local), _with(size, dim, high - low)
        local += count
        if low >= high:
            continue
        if high - low == size[dim]:
            yield replace(piece, shape=shape, box=box)
        elif piece.begin is None:
            yield replace(piece, data=piece.data.narrow(dim, low - offset[dim], high - low), shape=shape, box=box)
        elif dim == 0:
            start, stop = ((row - offset[0]) * math.prod(size[1:]) for row in (low, high))
            begin, end = max(start, piece.begin), min(stop, piece.begin + piece.data.numel())
            if begin < end:
                data = piece.data.narrow(0, begin - piece.begin, end - begin)
                yield replace(piece, data=data, shape=shape, box=box, begin=begin - start)
        else:
            raise CannotProbeError("a flat range of a shard that holds several blocks of columns cannot be placed")


class Shard(Weight):
    def __init__(self, held: Weight, cut: Cut) -> None:
        super().__init__(held.tensor)
        self.identity = held.identity
        self._held, self._cut = held, cut

    def _all_placed(self, pieces: list[Piece]) -> list[Piece]:
        return [placed for piece in pieces for placed in _placed(piece, self._cut)]

    def values(self) -> list[Piece]:
        return self._all_placed(self._held.values())

    def gradients(self) -> list[Piece]:
        return self._all_placed(self._held.gradients())

    def copies(self) -> list[Piece]:
        return self._all_placed(self._held.copies())


def shape_of(weight: Weight) -> tuple[int, ...]:
    pieces = weight.values()
    return pieces[0].shape if pieces else tuple(weight.tensor.shape)


def move(inventory: Inventory, places: Mapping[str, Place]) -> None:
    """Gives weights their places. Of two that claim one name, the second keeps its own."""
    staying = {name for name in inventory.weights if places.get(name, Place(name)).name == name}
    moved: dict[str, Weight] = {}
    for name, weight in inventory.weights.items():
        new, cut = places.get(name, Place(name))
        if new != name and (new in moved or new in staying):
            new, cut = name, None
        moved[f"{new}#2" if new in moved else new] = weight if cut is None else Shard(weight, cut)
    inventory.weights = moved


# Each is given a model, and returns the places that its framework has marked, by the weights' names in that model.
markers: list[Callable[[Module], dict[str, Place]]] = []

# The modules that are stages of a pipeline, each with its number.
stages: weakref.WeakKeyDictionary[Module, int] = weakref.WeakKeyDictionary()
stage_counts: weakref.WeakKeyDictionary[Module, int] = weakref.WeakKeyDictionary()  # Of its whole pipeline, if known.


def is_later_stage(module: Module) -> bool:
    return stages.get(unwrapped(module), 0) > 0


def marked_places(inventory: Inventory) -> tuple[dict[str, Place], set[str]]:
    """A rank's stages are parts of one model, so their names have no prefix. Also returns the names that are sure."""
    places, sure = {}, set()
    for prefix, model in inventory.models:
        marked = {name: place for marker in markers for name, place in marker(model).items()}
        for name in named_weights(model) if marked or model in stages else ():
            new, cut = marked.get(name, Place(name))
            places[prefix + name] = Place(new if model in stages else prefix + new, cut)
            if name in marked:
                sure.add(places[prefix + name].name)
    return places, sure
