"""Shares Python's one tracing hook among the probe's features."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from types import FrameType
from typing import Any

Tracer = Callable[[FrameType, str, Any], Any]


class _InUse(threading.local):
    tracers: Sequence[Tracer] = ()
    joined: Tracer | None = None


_in_use = _InUse()


def _joined(tracers: Sequence[Tracer]) -> Tracer | None:
    return partial(_tell_each, tracers) if len(tracers) > 1 else next(iter(tracers), None)


def _tell_each(tracers: Sequence[Tracer], frame: FrameType, event: str, value: object) -> Tracer | None:
    inner = [found for tracer in tracers if (found := tracer(frame, event, value)) is not None]
    if event == "call" and len(inner) > 1:  # One may have declined the lines that another needs.
        frame.f_trace_lines = True
    return _joined(inner)


def turn_tracer(tracer: Tracer, *, on: bool) -> None:
    """In this thread, unless a debugger or a coverage tool has the hook."""
    if sys.gettrace() in (None, _in_use.joined):
        _in_use.tracers = [each for each in _in_use.tracers if each != tracer] + ([tracer] if on else [])
        _in_use.joined = _joined(_in_use.tracers)
        sys.settrace(_in_use.joined)
