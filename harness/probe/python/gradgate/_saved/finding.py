"""Finds the files of saved weights. Needs no torch."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Iterator

Stamp = tuple[str, int, int]  # A path, when it was written, and its size.

DISTRIBUTED = ".metadata"  # The file that makes a folder a checkpoint of torch.distributed.checkpoint.
_WEIGHTS = (".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".pth.tar", DISTRIBUTED)
_OTHER_STATE = re.compile(r"(^|_)(optim|optimizer|scheduler|scaler|sampler|rng|random|args|dl)(?![a-z])")
_DEEPEST = 5
_MOST_USUAL = 4


def files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        if parent.count(os.sep) - folder.count(os.sep) >= _DEEPEST:
            folders.clear()
        yield from (os.path.join(parent, name) for name in names)


def stamps(paths: Iterable[str]) -> list[Stamp]:
    """The newest first. A file that goes meanwhile, as old checkpoints do, is left out."""
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found.append((path, status.st_mtime_ns, status.st_size))
    return sorted(found, key=lambda stamp: (stamp[1], len(stamp[0]), stamp[0]), reverse=True)


def _weight_files(folder: str) -> list[str]:
    paths = (path for path in files_under(folder) if path.endswith(_WEIGHTS))
    return [path for path in paths if not _OTHER_STATE.search(os.path.basename(path))]


def _kinds(paths: list[str], out: str) -> dict[str, list[Stamp]]:
    """Files that differ only in their numbers are the shards, the ranks or the steps of one checkpoint."""
    kinds: dict[str, list[Stamp]] = {}
    for stamp in stamps(paths):
        name = os.path.relpath(stamp[0], out).removesuffix(os.sep + DISTRIBUTED)
        kinds.setdefault(re.sub(r"\d+(\.\d+)?", "*", name), []).append(stamp)
    return kinds


def usual_checkpoints(out: str) -> dict[str, list[Stamp]]:
    return dict(list(_kinds(_weight_files(out), out).items())[:_MOST_USUAL])


def named_checkpoint(pattern: str, out: str) -> list[Stamp]:
    """What a path or glob under `out` matches. A folder stands for its own weights, or else for those below it."""
    pattern = os.path.join(glob.escape(out), os.path.relpath(pattern, out))
    paths = []
    for match in glob.glob(pattern, recursive=True):
        inside = _weight_files(match) if os.path.isdir(match) else [match]
        paths += [path for path in inside if os.path.dirname(path) == match.rstrip(os.sep)] or inside
    return stamps(set(paths))
