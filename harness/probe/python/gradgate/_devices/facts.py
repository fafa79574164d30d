"""What a process learns of its need for a GPU (docs/reference/trace-format.md). Needs no torch.

These facts have a file of their own, which all processes share: a script that finds no GPU leaves long before it shows
that it is a rank.
"""

from __future__ import annotations

import contextlib
import os

from gradgate._source import users_source
from gradgate._trace import trace

_known: set[tuple[str, str]] = set()
_unwritten: list[dict[str, object]] = []


def is_known(fact: str, call: str) -> bool:
    return (fact, call) in _known


def note(fact: str, call: str, source: str | None = None) -> None:
    """Records the first of each call, with the line that made it."""
    if is_known(fact, call):
        return
    _known.add((fact, call))
    source = users_source() if source is None else source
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
