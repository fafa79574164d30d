"""Most programs open with imports alone. Until those end, nothing can have changed what a library would find."""

from __future__ import annotations

import dis
import sys
from itertools import takewhile
from types import FrameType

_OF_IMPORTS = ("RESUME", "NOP", "EXTENDED_ARG", "LOAD_CONST", "LOAD_SMALL_INT", "IMPORT_", "STORE_NAME", "POP_", "SWAP")


def _has_only_imported(body: FrameType) -> bool:
    done = takewhile(lambda step: step.offset <= body.f_lasti, dis.get_instructions(body.f_code))
    return all(step.opname.startswith(_OF_IMPORTS) for step in done)


def is_among_first_imports() -> bool:
    """Whether that is so of every module whose body is running. The caller must know of those that have finished."""
    frame: FrameType | None = sys._getframe()
    bodies = []
    while frame is not None and frame.f_globals.get("__name__") != "gradgate._warm.copy":
        bodies += [frame] if frame.f_code.co_name == "<module>" else []
        frame = frame.f_back
    return frame is not None and bool(bodies) and all(map(_has_only_imported, bodies))
