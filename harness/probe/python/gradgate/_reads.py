"""Lists the files that this process opens, so that `--resume` knows what a result depends on."""

from __future__ import annotations

import os
import sys
from typing import Any

_NOT_FILES = ("/proc/", "/sys/", "/dev/")


def note_reads(listing: str) -> None:
    """Appends `TIME PATH` and a NUL for each: when it was modified, -1 if it is absent, or `w` if it is written."""
    seen = {(listing, True)}

    def note(path: object, is_written: bool) -> None:
        name = os.path.abspath(os.fsdecode(path)) if isinstance(path, (str, bytes, os.PathLike)) else listing
        if name == listing or (name, is_written) in seen or name.startswith(_NOT_FILES) or "/__pycache__/" in name:
            return
        seen.add((name, is_written))
        modified = "w" if is_written else os.stat(name).st_mtime_ns if os.path.exists(name) else -1
        descriptor = os.open(listing, os.O_WRONLY | os.O_APPEND)  # Anew, since a program may close what it inherits.
        try:
            os.write(descriptor, os.fsencode(f"{modified} {name}\0"))
        finally:
            os.close(descriptor)

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        try:
            if event == "open":
                note(arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_CREAT)))
            elif event == "exec" and not getattr(arguments[0], "co_filename", "<").startswith("<"):
                note(arguments[0].co_filename, False)  # An import opens only the compiled copy.
            elif event == "os.rename":
                note(arguments[1], True)
        except (OSError, ValueError):  # The program meets a bad path by itself, and a full disk spoils the journal too.
            pass

    sys.addaudithook(listen)
