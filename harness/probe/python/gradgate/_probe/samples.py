"""The rows that a rank trains on, in which passes and in which mode, and the rows that it evaluates on."""

from __future__ import annotations

import heapq
import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradgate._probe.batches import Rows, storage_of, tensors
from gradgate._probe.events import Call, Fetch, Listener
from gradgate._probe.models import has_weights, is_in_training_mode
from gradgate._probe.shards import is_later_stage
from gradgate._probe.training import training
from gradgate._trace import trace

_EVALUATION_ROWS = 256


@dataclass
class _Entry:
    """A call of the module that takes the batch."""

    count: int
    rows: list[str]
    content: int
    in_training_mode: bool


@dataclass
class _Unrecorded:
    """A pass that autograd did not record: an evaluation, unless the training goes on from its result."""

    rows: list[str]
    results: list[weakref.ref[Tensor]] = field(default_factory=list)

    def made(self, tensor: Tensor) -> bool:
        results = (result() for result in self.results)
        return any(result is not None and storage_of(result) == storage_of(tensor) for result in results)


class Samples(Listener):
    def __init__(self) -> None:
        self._entry: Module | None = None  # Until the backward pass.
        self._waiting: list[_Entry] = []
        self._trained: list[list[_Entry]] = []  # For each backward pass of this step, the calls since the one before.
        self._unrecorded: _Unrecorded | None = None
        self._evaluated: list[str] = []
        self._passes: list[int] = []
        self._in_evaluation_mode = False
        self._joined: deque[list[str]] = deque()  # The samples of each such batch that no pass has taken yet.
        self._are_joined = False

    def after_fetch(self, fetch: Fetch) -> None:
        if fetch.batch is None or not torch.is_grad_enabled():
            return
        if fetch.source.fetched == 1:
            self._joined.clear()
        self._are_joined = fetch.samples is not None
        self._joined += [fetch.samples] if fetch.samples else []

    def before_forward(self, call: Call) -> None:
        module = call.module
        if call.trains and self._entry is not None and self._entry is not module:
            return
        rows = Rows(call.batch)
        if rows.lead is None or not has_weights(module) or not rows.are_samples or is_later_stage(module):
            return
        # Such as a frozen encoder's features.
        if self._unrecorded is not None and self._unrecorded.made(rows.lead) and not call.is_pinned_here:
            found, self._unrecorded = self._unrecorded.rows, None
        elif self._are_joined and call.trains:
            found = self._joined.popleft() if self._joined and self._entry is None else []
        else:
            found = [row for row in rows.samples(training.inventory.padding) if row]
        if not call.trains:
            self._unrecorded = _Unrecorded(found)
            if training.inventory.includes(module) or not training.has_begun:
                self._note_evaluation(found)
        elif found:
            self._entry = module
            content = rows.content(training.inventory.padding)
            count = len(found) if self._are_joined or rows.is_packed else len(rows)
            self._waiting.append(_Entry(count, found, content, is_in_training_mode(module)))

    def after_forward(self, call: Call, result: object) -> None:
        if not call.trains and self._unrecorded is not None:
            self._unrecorded.results += [weakref.ref(tensor) for _, tensor in tensors(result)]

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        # Rows seen in evaluation mode count only if the model trains in that mode.
        self._trained.append([entry for entry in self._waiting if entry.in_training_mode] or self._waiting)
        self._entry, self._waiting = None, []

    def before_update(self, step: int, optimizer: Any) -> None:
        groups, self._trained, self._entry, self._waiting = self._trained, [], None, []
        entries = [entry for group in groups for entry in group]
        if not entries:
            self._passes += [] if self._passes else [0] * len(groups)
            return
        content = sum(entry.content for entry in entries) % (1 << 32)
        trace.write("samples", step=step, rows=[row for entry in entries for row in entry.rows], content=content)
        self._in_evaluation_mode |= not any(entry.in_training_mode for entry in entries)
        if len(entries) == len(groups):  # A pipeline runs several forward passes ahead of their backward passes.
            self._passes += [entry.count for entry in entries]
        else:
            self._passes += [sum(entry.count for entry in group) for group in groups if group]

    def step_fields(self) -> dict[str, object]:
        fields = {"passes": self._passes, "eval_mode": self._in_evaluation_mode}
        self._passes, self._in_evaluation_mode = [], False
        self.end()
        return fields

    def end(self) -> None:
        if self._evaluated:
            trace.fact("eval_rows", self._evaluated)

    def _note_evaluation(self, rows: list[str]) -> None:
        """Those with the smallest checksums are a sample that two runs share as far as they share their rows."""
        self._evaluated = heapq.nsmallest(_EVALUATION_ROWS, {*self._evaluated, *rows}, key=lambda row: (row[-8:], row))
