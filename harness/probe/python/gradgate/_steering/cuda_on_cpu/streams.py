"""Streams, events and profiler marks. On the CPU all work is done by the time that its call returns."""

from __future__ import annotations

import contextlib
import time
from abc import ABCMeta
from types import ModuleType
from typing import Any

import torch

from gradgate._steering.cuda_on_cpu.replace import CPU, constant, rebind, replaced, stand_in


class Event(torch.Event):
    def __new__(cls, *_: Any, **__: Any) -> Any:
        return super().__new__(cls, "cpu")

    def __init__(self, *_: Any, **__: Any) -> None:
        replaced("torch.cuda.Event")
        self.record()

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: Any) -> float:
        return float(end_event._time - self._time) * 1000

    wait = synchronize = constant(None)
    query = constant(True)


class Stream(torch.Stream):
    cuda_stream = priority = 0

    def __new__(cls, *_: Any, **__: Any) -> Any:
        return super().__new__(cls, CPU)

    def __init__(self, *_: Any, **__: Any) -> None:
        replaced("torch.cuda.Stream")

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record()
        return event

    def __enter__(self) -> Any:
        return self

    wait_event = wait_stream = synchronize = __exit__ = constant(None)
    query = constant(True)
    priority_range = staticmethod(constant((0, -1)))


def install(_: ModuleType) -> None:
    only = Stream.__new__(Stream)
    for module in (torch.cuda, getattr(torch, "accelerator", None)):
        for name in ("synchronize", "set_stream", "set_sync_debug_mode"):
            stand_in(module, name, constant(None))
        for name in ("current_stream", "default_stream"):
            stand_in(module, name, constant(only))
    for kind in (Stream, Event):
        for base in getattr(torch.cuda, kind.__name__).__bases__:
            if isinstance(base, ABCMeta):  # PyTorch 2.5's compiler insists on these.
                base.register(kind)
        rebind(torch.cuda, kind.__name__, kind)
    stand_in(torch.cuda, "stream", lambda stream: contextlib.nullcontext())
    stand_in(torch.cuda, "is_current_stream_capturing", constant(False))
    torch.Tensor.record_stream = constant(None)  # type: ignore[method-assign]
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        stand_in(torch.cuda.nvtx, name, constant(0))
    for name in ("start", "stop"):
        stand_in(torch.cuda.profiler, name, constant(None))
