"""Where in the user's code something happens. Needs no torch."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import NamedTuple

from gradgate._imports import is_installed, is_own
from gradgate._settings import settings

Line = tuple[str, int]

_AROUND = 4
_WIDEST = 300
# A quoted word that is named as a secret, or that looks like a key.
_SECRET = re.compile(
    r"""(?P<before>(?:token|secret|password|key)["'\]]*\s*[=:]\s*["']"""
    r"""|["'](?=[\w-]*[a-z\d]{20})(?=[\w-]*\d))[\w/+=.-]{8,}""",
    re.IGNORECASE,
)


class Place(NamedTuple):
    own: Line | None  # The innermost line of the user's own code.
    library: Line | None  # The innermost beneath it, outside torch.
    callers: tuple[Line, ...] = ()  # The user's own lines around the first.


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def frames(frame: FrameType | None = None) -> Iterator[FrameType]:
    """From the innermost on, less the probe's own."""
    frame = frame or sys._getframe()
    while frame is not None:
        if not is_own(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _is_a_caller(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not (package_of(frame) == "torch" or is_own(file) or file.startswith(("<", contextlib.__file__)))


def callers(frame: FrameType | None = None) -> Iterator[FrameType]:
    """Less torch's too."""
    return filter(_is_a_caller, frames(frame))


def line_of(frame: FrameType) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def calling_line(frame: FrameType | None = None) -> str:
    """The innermost line outside torch, which may be another library's."""
    return next(map(line_of, callers(frame)), "")


def source_among(lines: Iterable[tuple[FrameType, int]]) -> str:
    """The first line of the user's own code, or else of a library other than torch, with its whole path."""
    found = [(frame.f_code.co_filename, line) for frame, line in lines if _is_a_caller(frame)]
    return "{}:{}".format(*min(found, key=lambda entry: is_installed(entry[0]))) if found else ""


def users_source(frame: FrameType | None = None) -> str:
    return source_among((each, each.f_lineno) for each in frames(frame))


def users_line() -> str:
    return os.path.basename(users_source())


def definition_of(function: object) -> str:
    """The line at which a function, a partial one or an object's `__call__` is defined; else its class."""
    function = getattr(function, "func", function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}" if code else type(function).__name__


def place_among(stack: Iterable[FrameType]) -> Place | None:
    library = None
    lines = ((frame.f_code.co_filename, frame.f_lineno) for frame in filter(_is_a_caller, stack))
    for line in lines:
        if not is_installed(line[0]):
            return Place(line, library, tuple(outer for outer in lines if not is_installed(outer[0])))
        library = library or line
    return Place(None, library) if library else None


def with_callers(place: Place | None) -> list[Place]:
    return [Place(place.own, place.library), *(Place(line, None) for line in place.callers)] if place else []


def _short_path(file: str) -> str:
    """From the root of its checkout, which is how a code host names it, or else from where the command starts."""
    root = path = os.path.realpath(file)
    while root != os.path.dirname(root):
        root = os.path.dirname(root)
        if os.path.exists(os.path.join(root, ".git")):
            return os.path.relpath(path, root)
    return path.removeprefix(settings().cwd + os.sep) if settings().cwd else path


def _text(file: str, number: int) -> str:
    return _SECRET.sub(r"\g<before>***", linecache.getline(file, number)).rstrip()[:_WIDEST]


def site_record(place: Place) -> dict[str, object]:
    file, line = place.own or place.library or ("", 0)
    first, last = max(line - _AROUND, 1), min(line + _AROUND, len(linecache.getlines(file)))
    record = {
        "file": _short_path(file) if place.own else file,
        "line": line,
        "text": _text(file, line).strip(),
        "first_line": first,
        "around": [_text(file, number) for number in range(first, last + 1)],
    }
    if place.own and place.library:
        name = place.library[0].rpartition("-packages" + os.sep)[2]
        record["library"] = {"file": name, "line": place.library[1], "text": _text(*place.library).strip()}
    return record
