"""Finds a rank's weights in the reference's initial ones.

A weight that is there once, whole or as slices, is placed by its values. One that is there many times, such as a bias
of zeros, follows its nearest placed neighbour. For the rest there is only convention, and the judge is told of it.

Values can mislead: ranks that each draw their own part from the reference's seed all get the reference's first part.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import groupby

import torch
from torch import Tensor

from gradgate._probe.models import Inventory, named_weights
from gradgate._probe.shards import Cut, Place, shape_of, stage_counts, stages
from gradgate._probe.weights import place_in
from gradgate._settings import settings
from gradgate._trace import trace

_KEY_ELEMENTS = 8
_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


def _split_dim(shape: tuple[int, ...], whole: Tensor) -> int | None:
    differing = [dim for dim, (own, full) in enumerate(zip(shape, whole.shape)) if own != full]
    is_part = len(shape) == whole.dim() and len(differing) == 1 and shape[differing[0]] < whole.shape[differing[0]]
    return differing[0] if is_part else None


def _keys(tensor: Tensor, dim: int, dtype: torch.dtype) -> list[tuple[float, ...]]:
    """The first elements of each slice."""
    corner = tensor.movedim(dim, 0)[(slice(None), *[slice(_KEY_ELEMENTS)] * (tensor.dim() - 1))]
    return list(map(tuple, corner.reshape(len(corner), -1)[:, :_KEY_ELEMENTS].to(dtype).tolist()))


def _runs(indices: list[int]) -> tuple[tuple[int, int], ...]:
    runs = (list(run) for _, run in groupby(enumerate(indices), lambda item: item[1] - item[0]))
    return tuple((run[0][1], len(run)) for run in runs)


def _usual_index(parts: int) -> int:
    """Ranks that train on the same rows share a model. Else neighbours do."""
    groups = list(settings().groups)
    if len(groups) == trace.world_size and groups.count(groups[trace.rank]) == parts:
        return groups[: trace.rank].count(groups[trace.rank])
    return trace.rank % parts


def _share(cut: Cut | None) -> Fraction:
    return Fraction(sum(count for _, count in cut.runs), cut.length) if cut else Fraction(1)


def _leaf(name: str) -> str:
    return _NUMBER.sub("", name.rpartition(".")[2])


class Search:
    def __init__(self, inventory: Inventory, wholes: Mapping[str, Tensor], known: set[str]) -> None:
        self.guessed: list[str] = []
        self._weights, self._wholes = inventory.weights, wholes
        self._prefixes = [prefix for prefix, _ in inventory.models]
        self._stage_of = {
            weight.identity: ((stages[model], stage_counts.get(model, 0)), list(named))
            for _, model in inventory.models
            if model in stages and (named := named_weights(model))
            for weight in named.values()
        }
        self._shapes = {name: shape_of(weight) for name, weight in self._weights.items()}
        self._open = [name for name, weight in self._weights.items() if name not in known and weight.values()]
        self._own_order = {name: number for number, name in enumerate(self._open)}
        self._order = list(wholes)
        self._slices: dict[tuple[str, int, torch.dtype], dict[tuple[float, ...], int]] = {}
        self._found: dict[str, Place] = {}

    def places(self) -> dict[str, Place]:
        if not self._wholes or all(self._shapes.get(name) == whole.shape for name, whole in self._wholes.items()):
            return {}
        matches = {name: list(self._matches(name)) for name in self._open if not self._is_constant(name)}
        self._found = {name: found[0] for name, found in matches.items() if len(found) == 1}
        if not all(matches.values()) or self._is_the_first_ranks_part():
            self._found = {}
        rest = {name: self._beside_found(name) or self._by_convention(name) for name in self._open}
        return {name: place for name, place in rest.items() if place is not None}

    def _is_constant(self, name: str) -> bool:
        data = self._weights[name].values()[0].data
        return bool(data.min() == data.max())

    def _is_the_first_ranks_part(self) -> bool:
        """Whether a later rank was found to hold, of all that is split, just what is the first rank's."""
        held = {place.name: place.cut for place in self._found.values()}
        answers = []
        for family in {_NUMBER.sub("", name) for name in held}:
            names = [name for name in self._order if _NUMBER.sub("", name) == family]
            cuts = [held[name] for name in names if name in held]
            share = Fraction(sum(map(_share, cuts)), len(names))
            begins = names[0] in held and (cuts[0] is None or cuts[0].runs[0][0] == 0)
            answers += [begins and share * trace.world_size == 1] if share < 1 else []
        return trace.rank > 0 and bool(answers) and all(answers)

    def _matches(self, name: str) -> Iterator[Place]:
        piece = self._weights[name].values()[0]
        data = piece.data.cpu()
        for other, whole in self._wholes.items():
            if whole.shape == piece.shape:
                part = place_in(whole, piece)
                if part[(0,) * part.dim()].to(data.dtype) == data[(0,) * data.dim()]:
                    yield from [Place(other)] if torch.equal(part.to(data.dtype).reshape(data.shape), data) else []
            elif data.shape == piece.shape and (cut := self._cut_from(other, data)):
                yield Place(other, cut)

    def _cut_from(self, other: str, data: Tensor) -> Cut | None:
        whole = self._wholes[other]
        dim = _split_dim(tuple(data.shape), whole)
        if dim is None:
            return None
        key = other, dim, data.dtype
        if key not in self._slices:
            self._slices[key] = {start: index for index, start in enumerate(_keys(whole, dim, data.dtype))}
        slices = self._slices[key]
        if _keys(data.narrow(dim, 0, 1), dim, data.dtype)[0] not in slices:
            return None
        indices = [slices.get(start, -1) for start in _keys(data, dim, data.dtype)]
        # Slices that begin alike are told apart only by their place, so one unbroken run is tried first.
        unbroken = [list(range(index - n, index - n + len(indices))) for n, index in enumerate(indices[:2])]
        for tried in [*unbroken, indices] if len(slices) > whole.shape[dim] // 2 else []:
            is_inside = min(tried) >= 0 and max(tried) < whole.shape[dim] and len(set(tried)) == len(tried)
            if is_inside and torch.equal(whole.index_select(dim, torch.tensor(tried, device="cpu")).to(data), data):
                return Cut(dim, whole.shape[dim], _runs(tried))
        return None

    def _neighbours(self, name: str) -> list[str]:
        """The weights that were found, from the nearest in the model's tree."""

        def distance(other: str) -> tuple[int, int]:
            shared = len(os.path.commonprefix([name.split("."), other.split(".")]))
            return -shared, abs(self._own_order[other] - self._own_order[name])

        return sorted(self._found, key=distance)

    def _beside_found(self, name: str) -> Place | None:
        if name in self._found:
            return self._found[name]
        taken = {place.name for place in self._found.values()}
        for neighbour in self._neighbours(name):
            there = self._found[neighbour].name
            number = self._order.index(there) + self._own_order[name] - self._own_order[neighbour]
            names = [name] if there == neighbour else []
            names += self._order[number : number + 1] if number >= 0 else []
            for other in names:
                is_free = other in self._wholes and other not in taken and _leaf(other) == _leaf(name)
                if is_free and (place := self._fitted(name, other)) and self._holds(name, place):
                    return place
        return None

    def _holds(self, name: str, place: Place) -> bool:
        piece, whole = self._weights[name].values()[0], self._wholes[place.name]
        if (cut := place.cut) is not None:
            whole = torch.cat([whole.narrow(cut.dim, *run) for run in cut.runs], cut.dim)
        return torch.equal(place_in(whole, piece).to(piece.data).reshape(piece.data.shape), piece.data)

    def _fitted(self, name: str, other: str) -> Place | None:
        """A shard takes the slices of the nearest one that was cut from as many."""
        shape, whole = self._shapes[name], self._wholes[other]
        dim = _split_dim(shape, whole)
        if dim is None:
            return Place(other) if whole.shape == shape else None
        for cut in (self._found[neighbour].cut for neighbour in self._neighbours(name)):
            if cut and cut.length == whole.shape[dim] and sum(count for _, count in cut.runs) == shape[dim]:
                return Place(other, cut._replace(dim=dim))
        return None

    def _by_convention(self, name: str) -> Place | None:
        bare = next((name.removeprefix(prefix) for prefix in self._prefixes if name.startswith(prefix)), name)
        own = name if name in self._wholes else bare
        if (stage := self._stage_of.get(self._weights[name].identity)) is not None:
            other = self._renumbered(bare, *stage)
        else:
            other = self._renumbered(own, None, list(self._weights)) if len(self._prefixes) == 1 else own
        if other not in self._wholes:
            return None
        place, shape, whole = self._fitted(name, other), self._shapes[name], self._wholes[other]
        dim = _split_dim(shape, whole)
        if place is None and dim is not None and whole.shape[dim] % shape[dim] == 0:
            parts = whole.shape[dim] // shape[dim]
            place = Place(other, Cut.even(dim, shape[dim], _usual_index(parts), parts))
        if place is not None and place != Place(own):
            self.guessed.append(other)
        return place

    def _renumbered(self, name: str, stage: tuple[int, int] | None, siblings: list[str]) -> str:
        """A rank that numbers its entries of a list from 0, and has 1 / n of them, holds one of n equal runs.

        `stage` is its number in a pipeline, and the number of stages.
        """
        for number in _NUMBER.finditer(name):
            start = name[: number.start()]
            own, every = (
                {
                    int(found[0])
                    for other in names
                    if other.startswith(start) and (found := _NUMBER.match(other, len(start)))
                }
                for names in (siblings, self._wholes)
            )
            parts, rest = divmod(len(every), len(own))
            is_a_part = parts > 1 and not rest and own == set(range(len(own)))
            if is_a_part and (parts == stage[1] if stage else trace.world_size % parts == 0):
                index = stage[0] if stage else _usual_index(parts)
                return f"{start}{index * len(own) + int(number[0])}{name[number.end() :]}"
        return name
