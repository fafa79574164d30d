"""What a process learns of its need for a GPU (docs/trace-format.md). Needs no torch.

These facts have a file of their own, which all processes share: a script that finds no GPU leaves long before it shows
that it is a rank.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from types import FrameType

from gradgate._imports import is_installed, is_own
from gradgate._trace import trace

_known: set[tuple[str, str]] = set()
_unwritten: list[dict[str, object]] = []


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def callers() -> Iterator[FrameType]:
    """From the innermost on, less the probe's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_own(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def source_among(lines: Iterable[tuple[FrameType, int]]) -> str:
    """The first line of the user's own code, or else of a library other than torch."""
    library = ""
    for frame, line in lines:
        file = frame.f_code.co_filename
        if package_of(frame) != "torch" and not is_own(file) and not file.startswith("<"):
            if not is_installed(file):
                return f"{file}:{line}"
            library = library or f"{file}:{line}"
    return library


def is_known(fact: str, call: str) -> bool:
    return (fact, call) in _known


def note(fact: str, call: str, source: str | None = None) -> None:
    """Records the first of each call, with the line that made it."""
    if is_known(fact, call):
        return
    _known.add((fact, call))
    if source is None:
        source = source_among((frame, frame.f_lineno) for frame in callers())
    _unwritten.append({"type": "fact", "name": fact, "value": {"call": call, "source": source}})
    write()


def write() -> None:
    """A warm start imports libraries before there is a run to tell."""
    if not (trace.folder and _unwritten):
        return
    import json

    lines = "".join(json.dumps(record) + "\n" for record in _unwritten)
    _unwritten.clear()
    with contextlib.suppress(OSError), open(os.path.join(trace.folder, "devices.jsonl"), "a") as file:
        file.write(lines)
