"""The files of a trace whose training is started more than once (docs/reference/trace-format.md). Needs no torch."""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

_NAME = re.compile(r"rank-(\d+)(?:\.start-(\d+))?\.jsonl")


def path_of(folder: str, rank: int, start: int) -> str:
    return os.path.join(folder, f"rank-{rank}.jsonl" if start == 1 else f"rank-{rank}.start-{start}.jsonl")


def _latest(folder: str) -> tuple[int, list[int]]:
    """The number of the latest start, and the ranks that have a file in it."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    files = [(int(name[2] or 1), int(name[1])) for name in map(_NAME.fullmatch, names) if name]
    latest = max((start for start, _ in files), default=1)
    return latest, [rank for start, rank in files if start == latest]


def _records(path: str, type_: str) -> Iterator[dict[str, Any]]:
    import json

    with open(path) as file:
        yield from (json.loads(line) for line in file if line.startswith(f'{{"type":"{type_}"') and line[-1] == "\n")


def hold(descriptor: int) -> None:
    """Marks a file as being written. The mark ends with the process, and its children do not inherit it."""
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
    except OSError:  # Some network file systems have no locks. A second process then counts as a restart.
        return


def _is_left(path: str) -> bool:
    with open(path) as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, (BlockingIOError, PermissionError))
        return bool(file.read(1))  # The header is written once the file is held.


def next_start(folder: str, rank: int, world_size: int) -> int:
    """The start that a new process belongs to: the latest, unless that is over."""
    start, ranks = _latest(folder)
    if rank in ranks:
        return start + _is_left(path_of(folder, rank, start))
    paths = (path_of(folder, other, start) for other in ranks)
    return start + any(_is_left(path) and next(_records(path, "header"))["world_size"] != world_size for path in paths)


def last_step_before(folder: str, start: int) -> int:
    paths = filter(os.path.exists, (path_of(folder, 0, earlier) for earlier in range(start - 1, 0, -1)))
    return next(filter(None, (max((r["step"] for r in _records(path, "step")), default=0) for path in paths)), 0)


def skipped_before(folder: str, start: int) -> set[int]:
    paths = filter(os.path.exists, (path_of(folder, 0, earlier) for earlier in range(1, start)))
    return {record["step"] for path in paths for record in _records(path, "step") if record.get("skipped")}


def step_with(folder: str, rank: int, start: int, digests: set[str]) -> int | None:
    """The latest step of an earlier start after which this rank held weights with exactly these digests."""
    steps: dict[int, set[str]] = {}
    for path in filter(os.path.exists, (path_of(folder, rank, earlier) for earlier in range(1, start))):
        own: dict[int, set[str]] = {}
        for record in _records(path, "tensor"):
            if record["kind"] == "parameter" and record["step"] > 0:
                own.setdefault(record["step"], set()).add(record["digest"])
        steps.update(own)
    return max((step for step, held in steps.items() if held == digests), default=None)


def _has_ended(path: str) -> bool:
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - 32))
        return file.read().endswith(b'{"type":"end"}\n')


def last_facts(path: str) -> dict[str, Any] | None:
    """None until that rank has finished its training."""
    is_over = os.path.exists(path) and _has_ended(path)
    return {record["name"]: record["value"] for record in _records(path, "fact")} if is_over else None


def ended_ranks(folder: str) -> int:
    """The number of ranks in the latest start, once all of them have finished their training. Until then 0."""
    start, ranks = _latest(folder)
    paths = [path_of(folder, rank, start) for rank in ranks]
    is_over = paths and all(map(_has_ended, paths))
    return len(paths) if is_over and len(paths) == next(_records(paths[0], "header"))["world_size"] else 0


def all_know(folder: str, start: int, ranks: Iterable[int], fact: str) -> bool:
    """Whether each of these ranks has written this fact."""

    def knows(path: str) -> bool:
        return os.path.exists(path) and any(record["name"] == fact for record in _records(path, "fact"))

    return all(knows(path_of(folder, rank, start)) for rank in ranks)
