"""Leaves the process as Python would, less the slow and fragile teardown of the installed libraries."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import io
import os
import sys
from typing import NoReturn


def leave(status: int) -> NoReturn:
    """Writes out what the program still holds in buffers, and exits. Exit handlers must have run."""
    files = [item for item in gc.get_objects() if issubclass(type(item), io.IOBase)]
    standard = [sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__]
    for file in files + standard:
        with contextlib.suppress(Exception):
            file.flush()
    # A compressed file is only complete once it is closed, and it must be closed before the file under it.
    plain = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)
    for file in sorted(files, key=lambda file: type(file) in plain):
        with contextlib.suppress(Exception):
            if file.writable() and file.fileno() > 2:
                file.close()
    ctypes.CDLL(None).fflush(None)
    os._exit(status)
