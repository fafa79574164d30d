"""The user's lines that gave each weight and buffer its first values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary

from gradgate._imports import is_installed
from gradgate._probe.models import Inventory, named_modules
from gradgate._source import Place, frames, place_among
from gradgate._steering.follow.graph import plain
from gradgate._trace import Record

_MOST_LINES = 16  # The last ones, of one tensor.
_MOVES = ("_to_copy", "clone")


class Makings:
    def __init__(self) -> None:
        self.is_open = True
        self._by_storage: Any = WeakIdKeyDictionary()
        self._by_name: dict[str, list[Place]] = {}

    def note(self, operation: str, place: Place | None, made: Iterable[Tensor], read: list[Tensor]) -> None:
        for tensor in made:
            if (local := plain(tensor)) is None:
                continue
            sources = [each for each in read if each is not tensor]
            # Several sources may be all the weights, as in DDP's broadcast.
            lines = self._lines_of(tensor) + (self._lines_of(sources[0]) if len(sources) == 1 else [])
            lines += [place] if place and place.own and operation not in _MOVES else []
            latest = {each.own: each for each in reversed(lines)}
            self._by_storage[local.untyped_storage()] = list(latest.values())[:_MOST_LINES][::-1]

    def note_assignment(self, _: Module, __: str, weight: Tensor) -> None:
        """A tie runs no operator. A library assigns weights for reasons of its own, such as sharding."""
        if not self.is_open:
            return
        caller = next(each for each in frames() if each.f_globals.get("__name__") != Module.__module__)
        if not is_installed(caller.f_code.co_filename):
            self.note("", place_among(frames()), [weight], [])

    def close(self, inventory: Inventory) -> None:
        for start, part in (entry for prefix, model in inventory.models for entry in named_modules(model, prefix)):
            for name, held in (vars(part).get("_parameters", {}) | vars(part).get("_buffers", {})).items():
                self._by_name[start + name] = [] if held is None else self._lines_of(held)
        self.is_open = False

    def records(self, site_of: Callable[[Place], int]) -> list[Record]:
        named = ((name, [site_of(Place(p.own, p.library)) for p in lines]) for name, lines in self._by_name.items())
        return [{"what": "making", "name": name, "sites": sites} for name, sites in named if sites]

    def _lines_of(self, tensor: Tensor) -> list[Place]:
        local = plain(tensor)
        return [] if local is None else list(self._by_storage.get(local.untyped_storage(), ()))


makings = Makings()
