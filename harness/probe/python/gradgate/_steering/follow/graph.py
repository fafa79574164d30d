"""The results of a followed step, and which of them each piece of memory holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from gradgate._probe.batches import is_dense
from gradgate._probe.weights import local_part
from gradgate._source import Place, site_record, with_callers
from gradgate._steering.follow.marks import Batch, Marks, whole_marks
from gradgate._steering.follow.numbers import numbers
from gradgate._trace import Record, trace

SET_UP = -1  # The pass of whatever comes before the step's first.


class Origin(NamedTuple):
    """When and where an operator ran."""

    operation: str
    place: Place | None
    backward: bool = False
    forward_id: int | None = None
    batch: Batch | None = None


@dataclass(eq=False)
class Result:
    id: int
    origin: Origin
    passes: int
    inputs: list[Result]
    flags: set[str] = field(default_factory=set)
    whole: Marks | None = None
    rows: Marks | None = None


_Window = tuple[Any, ...]  # How a tensor lies in its storage.


@dataclass
class _Memory:
    origin: Origin | None = None  # Of its last write, if that is all that is known.
    is_blank: bool = False
    views: dict[_Window, Result] = field(default_factory=dict)
    writes: dict[_Window, tuple[range, Result]] = field(default_factory=dict)
    former: dict[_Window, Result] = field(default_factory=dict)  # Before a write that was not recorded.


def plain(tensor: Tensor) -> Tensor | None:
    """This rank's part, if it has numbers that can be read."""
    local = tensor if type(tensor) in (Tensor, torch.nn.Parameter) else local_part(tensor)
    if type(local).__torch_dispatch__ is not Tensor.__torch_dispatch__ or not is_dense(local) or local.is_quantized:
        return None
    return local if local.numel() and local.untyped_storage().size() and not local._is_zerotensor() else None


def _window(tensor: Tensor) -> _Window:
    return tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype


def _extent(tensor: Tensor) -> range:
    first = int(tensor.storage_offset())
    last = first + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return range(first * tensor.element_size(), (last + 1) * tensor.element_size())


class Graph:
    def __init__(self) -> None:
        self.passes = SET_UP
        self.batch: Batch | None = None
        self.results: list[Result] = []
        self.sinks: list[tuple[str, str, Result]] = []
        self.on_result: Any = lambda result, tensor: None
        self._memories: Any = WeakIdKeyDictionary()

    def add(self, origin: Origin, inputs: list[Result], tensor: Tensor | None, *flags: str) -> Result:
        result = Result(len(self.results), origin, self.passes, inputs, set(flags))
        self.results.append(result)
        if tensor is not None:
            result.whole = whole_marks(tensor)
            result.rows = origin.batch.marks(tensor) if origin.batch and "is_weight" not in flags else None
            result.flags |= set() if tensor.is_floating_point() or tensor.is_complex() else {"is_exact"}
            self._memory(tensor).views[_window(tensor)] = result
            self.on_result(result, tensor)
        return result

    def holds(self, tensor: Tensor, result: Result) -> bool:
        return self._memory(tensor).views.get(_window(tensor)) is result

    def note_write(self, tensor: Tensor, result: Result) -> None:
        self._memory(tensor).writes[_window(tensor)] = _extent(tensor), result

    def forget(self, tensor: Tensor, origin: Origin | None = None, *, is_blank: bool = False) -> None:
        if (local := plain(tensor)) is not None:
            old = self._memory(local)
            former = {} if tensor.requires_grad else old.former | old.views
            origin = origin if origin and origin.place else old.origin or origin
            self._memories[local.untyped_storage()] = _Memory(origin, is_blank, former=former)

    def is_written_by_hand(self, tensor: Tensor) -> bool:
        """Whether a line of the user's has itself written to it since it was last forgotten."""
        local = plain(tensor)
        places = [write.origin.place for _, write in self._memory(local).writes.values()] if local is not None else []
        return any(place and place.own and not place.library for place in places)

    def result_of(self, tensor: Tensor, use: Origin | None) -> Result | None:
        """What a tensor holds now. Nothing for memory that was never set."""
        local = plain(tensor)
        if local is None:
            return None
        memory, extent = self._memory(local), _extent(local)
        known = memory.views.get(_window(local))
        later = [
            write
            for part, write in memory.writes.values()
            if (known is None or write.id > known.id) and part.start < extent.stop and extent.start < part.stop
        ]
        batch = use.batch if use else None
        if later:  # A write to a part of it, or a collective, which has ended by now.
            origin = max(later, key=lambda write: write.id).origin._replace(batch=batch)
            return self.add(origin, [known, *later] if known else later, local)
        if known is None and memory.is_blank:
            return None
        # DDP's broadcast and the gate's pins mostly write what a buffer holds already, and then it keeps its history.
        if known is None and (former := memory.former.get(_window(local))) and former.whole == whole_marks(local):
            known = memory.views[_window(local)] = former
        if known is None:
            origin = Origin("", (memory.origin or use or Origin("", None)).place, batch=batch)
            is_weight = tensor.requires_grad or isinstance(tensor, torch.nn.Parameter)
            return self.add(origin, [], local, *(("is_weight", "learned") if is_weight else ("is_given",)))
        if batch and known.rows is None and known.origin.batch is None and "is_weight" not in known.flags:
            known.rows, known.origin = batch.marks(local), known.origin._replace(batch=batch)  # Its rows came later.
        return known

    def write(self, more: Callable[[Callable[[Place], int]], list[Record]]) -> None:
        """Only what leads to a sink, so that an evaluation or a log in one run shifts no count.

        `more` gives further records, which number their places as these do.
        """
        needed = {result for _, _, result in self.sinks}
        for result in reversed(self.results):
            needed.update(result.inputs if result in needed else ())
        cuts = {r for r in self.results if "cuts" in r.flags and r.inputs and needed.issuperset(r.inputs)}
        kept = {result: at for at, result in enumerate(sorted(needed | cuts, key=lambda result: result.id))}
        sites = dict.fromkeys(each for result in kept for each in with_callers(result.origin.place))
        places = {place: at for at, place in enumerate(sites)}

        def site_of(place: Place) -> int:
            return places.setdefault(place, len(places))

        others = [*more(site_of), *numbers.records(places, site_of)]
        records: list[Record] = [*({"what": "site", **site_record(place)} for place in places), *others]
        for result in kept:
            origin = result.origin
            site, *callers = [places[each] for each in with_callers(origin.place)] or [-1]
            records.append(
                {
                    "what": "result",
                    "id": result.id,
                    "operation": origin.operation,
                    "site": site,
                    "callers": callers,
                    "inputs": [kept[each] for each in result.inputs],
                    "pass": result.passes,
                    "backward": origin.backward,
                    "forward_id": origin.forward_id,
                    "whole": result.whole,
                    "rows": result.rows,
                    **dict.fromkeys(result.flags, True),
                }
            )
        records += [{"what": "sink", "kind": kind, "name": name, "result": kept[r]} for kind, name, r in self.sinks]
        trace.write_all({"type": "study", **record} for record in records)

    def _memory(self, tensor: Tensor) -> _Memory:
        memory: _Memory = self._memories.setdefault(tensor.untyped_storage(), _Memory())
        return memory
