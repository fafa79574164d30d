"""Tells the batches that a resumed script skips from those that it reads ahead.

Both are fetched before the first pass. The first start, which skips none, leaves word of whether it read ahead.
"""

from __future__ import annotations

import contextlib
import os
import zlib
from pathlib import Path

from gradgate._probe.training import training
from gradgate._settings import settings


def _mark() -> Path:
    return Path(settings().replay, f"one-at-a-time-{zlib.crc32(os.fsencode(settings().out)):08x}")


def note_first_pass(batches_fetched: int) -> None:
    if settings().replay and settings().first_step == 1 and batches_fetched == 1:
        with contextlib.suppress(OSError):
            _mark().touch()


def is_skipping() -> bool:
    """Whether a new batch means that the one before it will not be trained on."""
    return not training.has_begun and settings().first_step > 1 and _mark().exists()
