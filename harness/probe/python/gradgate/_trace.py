"""This process's file of the trace (docs/reference/trace-format.md)."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from typing import Any

from gradgate import _starts

Record = dict[str, Any]

# How torchrun, Open MPI and Slurm tell a process its rank and the number of ranks.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)


def launched_as() -> tuple[int, int] | None:
    for rank, size in _LAUNCHERS:
        if os.environ.get(rank, "").isdigit() and os.environ.get(size, "").isdigit():
            return int(os.environ[rank]), int(os.environ[size])
    return None


def number(value: float) -> float | str:
    """JSON has no NaN and no infinity."""
    return value if value - value == 0 else str(value)


def _append(file: int, records: Iterable[Record]) -> None:
    import json

    data = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()
    while data:
        data = data[os.write(file, data) :]


class _Aside(threading.local):
    is_on = False


class Trace:
    """Holds records back until the process shows that it trains, so that launchers and helpers leave no file."""

    def __init__(self) -> None:
        self.folder = ""
        self._active = False
        self.aside = _Aside()  # A thread may step aside from the probe, while the others go on being watched.
        self.failure = ""
        self.rank, self.world_size = 0, 1
        self.start = 0  # Counts the starts of a training that resumes, from 1.
        self._file: int | None = None
        self._held: list[Record] = []
        self._facts: Record = {}

    @property
    def active(self) -> bool:
        return self._active and not self.aside.is_on

    @active.setter
    def active(self, value: bool) -> None:
        self._active = value

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def open(self, rank_and_size: tuple[int, int] | None = None) -> None:
        """Claims the file of that rank, or else of the rank that it was launched as."""
        if self.is_open:
            return
        self.rank, self.world_size = rank, world_size = rank_and_size or launched_as() or (0, 1)
        os.makedirs(self.folder, exist_ok=True)
        self._claim(_starts.next_start(self.folder, rank, world_size))

    def restart(self) -> None:
        """Goes on in the file of the next start, for a training that resumes within this process."""
        self.write("end")
        file, self._file = self._file, None
        if file is not None:
            os.close(file)
        self._held = [{"type": "fact", "name": "group_size", "value": self._facts.get("group_size", 1)}]
        self._facts = {"group_size": self._held[0]["value"]}
        self._claim(self.start + 1)

    def start_over(self) -> None:
        """Drops all but the header, and how the rank joined."""
        if self._file is not None:
            with open(_starts.path_of(self.folder, self.rank, self.start), "rb") as file:
                os.ftruncate(self._file, len(file.readline()))
            _starts.hold(self._file)  # Closing any descriptor of a file ends the process's lock on it.
        group_size, self._facts = self._facts.get("group_size"), {}
        self.fact("group_size", group_size)

    def _claim(self, start: int) -> None:
        rank, world_size, self.start = self.rank, self.world_size, start
        path = _starts.path_of(self.folder, rank, start)
        try:
            file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
            self.fail(f"two processes trained as rank {rank} at once; the command must run one process group")
            return
        _starts.hold(file)
        header: Record = {"type": "header", "format": "gradgate-trace", "version": 1}
        header.update(rank=rank, world_size=world_size, pid=os.getpid())
        if not os.environ.get("GRADGATE_PDB"):
            header["stack_signal"] = self._dump_stacks_on_signal(rank)
        if self.active:
            _append(file, [header])
        self._file = file  # Only now, or a thread that loads batches could write before the header.
        held, self._held = self._held, []
        self.write_all(held)

    def _dump_stacks_on_signal(self, rank: int) -> int:
        import faulthandler
        import signal

        chosen = signal.SIGRTMIN + 7  # Trainers and schedulers use SIGUSR1 and SIGUSR2.
        path = os.path.join(self.folder, f"stack-{rank}.txt")
        faulthandler.register(chosen, os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666))
        return chosen

    def write_all(self, records: Iterable[Record]) -> None:
        if not self.active:
            return
        if self._file is None:
            self._held.extend(records)
        else:
            _append(self._file, records)

    def write(self, type_: str, **fields: object) -> None:
        self.write_all([{"type": type_, **fields}])

    def scalar(self, step: int, name: str, value: float) -> None:
        self.write("scalar", step=step, name=name, value=number(value))

    def fact(self, name: str, value: object) -> None:
        if self._facts.get(name) != value:
            self._facts[name] = value
            self.write("fact", name=name, value=value)

    def add_to(self, fact: str, words: Iterable[str]) -> None:
        """For a fact that is a sorted list."""
        self.fact(fact, sorted({*(self.known(fact) or ()), *words}) or None)

    def known(self, fact: str) -> Any:
        return self._facts.get(fact)

    def fail(self, message: str) -> None:
        """Reports the probe's own failure and turns the probe off. The training goes on."""
        self.failure = self.failure or message
        if not self.active:
            return
        try:
            self.open()
            self.write("probe_error", message=message)
        except OSError as error:
            os.write(2, f"gradgate: the probe cannot write its trace ({error}): {message}\n".encode())
        self.active = False

    def fail_with(self, error: Exception) -> None:
        import traceback

        last = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(last.filename)}:{last.lineno}"
        self.fail(str(error) if isinstance(error, CannotProbeError) else f"{type(error).__name__}: {error} ({where})")


class CannotProbeError(Exception):
    """The training does something that the probe knows it cannot record."""


trace = Trace()
