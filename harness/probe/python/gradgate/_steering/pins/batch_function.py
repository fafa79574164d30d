"""Finds the function of the user's that returns batches, such as `get_batch`, and treats it as their source.

Python's tracing hook sees each of its returns, whoever holds the function and whether it is a method or a generator.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import MutableMapping
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gradgate._imports import is_installed
from gradgate._probe import generators, loaders
from gradgate._probe.batches import parts, rows_of, tensors
from gradgate._probe.events import Fetch, Source
from gradgate._probe.hooks import guarded, is_probing
from gradgate._probe.tracing import turn_tracer
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._steering.pins.feed import asking_lines
from gradgate._steering.pins.outcome import note_trouble
from gradgate._steering.pins.trees import as_tensor, plain

_LARGEST_BATCH = 1 << 28


class Returned(NamedTuple):
    function: tuple[str, str]
    value: Any
    lines: tuple[str, ...]


def _identity(frame: FrameType) -> tuple[str, str]:
    """With no folder, since the reference may run in another checkout."""
    return os.path.basename(frame.f_code.co_filename), frame.f_code.co_name


def _is_named(frame: FrameType) -> bool:
    module, _, name = settings().batches.partition(":")
    if frame.f_code.co_name != name.rpartition(".")[2]:
        return False
    stem = os.path.splitext(frame.f_code.co_filename)[0]
    return module == frame.f_globals.get("__name__") or f"{os.sep}{stem}".endswith(os.sep + module.replace(".", os.sep))


def _put(own: Any, given: Any) -> bool:
    """The hook cannot change what is returned, only what that holds. The data behind a view stay as they are."""
    if own is given:
        return True
    if isinstance(own, Tensor):
        own.data = given
    elif as_tensor(own) is not None:
        if not own.flags.owndata or own.shape != given.shape:
            return False
        own[...] = given
    elif isinstance(own, list):
        own[:] = given
    elif isinstance(own, tuple):
        return len(own) == len(given) and all([_put(*pair) for pair in zip(own, given)])  # noqa: C419
    elif (inner := parts(given)) is not None:
        (own if isinstance(own, MutableMapping) else vars(own)).update(inner)
    else:
        return bool(own == given)
    return True


class BatchFunction:
    def __init__(self, known: tuple[str, str] | None) -> None:
        self.function = known
        self.source = Source("")
        self._is_searching = bool(settings().record) and not settings().batches
        self._returns: deque[Returned] = deque(maxlen=256)
        self._digests: dict[tuple[str, str], list[int]] = {}  # Of the generators, as each function last left them.
        self._inside: FrameType | None = None

    def trace(self, on: bool) -> None:
        is_needed = self._is_searching or self.function is not None or settings().batches
        turn_tracer(self.on_call, on=on and bool(is_needed))

    def choose(self, rows: list[str]) -> tuple[list[Returned], bool]:
        """Ends the search at the first pass. Returns the function's batches, and whether the script drew since."""
        returns, self._returns, self._is_searching = list(self._returns), deque(), False
        padding = training.inventory.padding
        fitting = [r for r in returns if any(rows) and rows_of(r.value).samples(padding) == rows]
        if not fitting:
            return [], False
        self.function = max(fitting, key=lambda r: len(list(tensors(r.value)))).function
        self.source.name = f"`{self.function[1]}`"
        has_drawn = generators.have_moved(self._digests[self.function], generators.digests())
        return [returned for returned in returns if returned.function == self.function], has_drawn

    def on_call(self, frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        if self._is_searching:
            if code.co_name.startswith("<") or is_installed(code.co_filename):
                return None
        elif not self._is_the_source(frame):
            return None
        if is_probing() or loaders.is_fetching() or not (self._is_searching or guarded(self._enter, frame)):
            return None
        frame.f_trace_lines = False
        return self.on_return

    def on_return(self, frame: FrameType, event: str, value: object) -> Any:
        if event == "return" and frame is self._inside:
            guarded(self._leave, value)
        elif event == "return" and self._is_searching and value is not None and not loaders.is_fetching():
            guarded(self._remember, frame, value)
        return self.on_return

    def _is_the_source(self, frame: FrameType) -> bool:
        return _is_named(frame) if settings().batches else _identity(frame) == self.function

    def _enter(self, frame: FrameType) -> bool:
        self.source.name = f"`{frame.f_code.co_name}`"
        self._inside = frame if loaders.enter(self.source) else None
        return self._inside is not None

    def _leave(self, value: object) -> None:
        fetch, self._inside = Fetch(self.source, value), None
        loaders.leave(fetch)
        if not _put(value, fetch.batch):
            note_trouble(f"{self.source.name} returns something that cannot be replaced", asking_lines()[0])

    def _remember(self, frame: FrameType, value: object) -> None:
        found = [tensor for _, tensor in tensors(value)]
        if found and not any(tensor.requires_grad for tensor in found):
            self._digests[_identity(frame)] = generators.digests()
            if torch.is_grad_enabled() and sum(tensor.nbytes for tensor in found) < _LARGEST_BATCH:
                self._returns.append(Returned(_identity(frame), plain(value), asking_lines()))
