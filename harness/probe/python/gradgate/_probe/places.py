"""Where in the user's code something happens."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import FrameType

import torch

from gradgate._imports import is_installed, is_own

_TORCH = os.path.dirname(torch.__file__) + os.sep


def callers(frame: FrameType | None = None) -> Iterator[FrameType]:
    """The frames that belong to neither torch nor the probe, innermost first."""
    frame = frame or sys._getframe()
    while frame is not None:
        file = frame.f_code.co_filename
        if not (file.startswith((_TORCH, "<", contextlib.__file__)) or is_own(file)):
            yield frame
        frame = frame.f_back


def line_of(frame: FrameType) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def place(frame: FrameType | None = None) -> str:
    """The innermost line outside torch, which may be another library's."""
    return next(map(line_of, callers(frame)), "")


def users_frames() -> Iterator[FrameType]:
    return (frame for frame in callers() if not is_installed(frame.f_code.co_filename))


def users_place() -> str:
    return next(map(line_of, users_frames()), "") or place()
