"""Imports a program's installed libraries, and checks that the process is still fit to be forked."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from gradgate._imports import is_installed
from gradgate._trace import trace
from gradgate._warm.program import Import, NeedsColdStartError, Program, Setting, first_steps

# What a library goes on to import once a training starts. A version that lacks one of these is no error.
_LATER = {
    "torch": (
        "faulthandler",
        "torch._dynamo",
        "torch.distributed.algorithms.ddp_comm_hooks",
        "torch.profiler._cupti_monitor",
        "torch.utils.checkpoint",
    ),
}
# Read when a library is imported, and again wherever it matters.
_READ_AGAIN = {"CUDA_VISIBLE_DEVICES"}
# These keep the rank in `rank_zero_only.rank` when they are imported, and this is how each finds it.
_KEEP_THE_RANK: dict[str, Callable[[Any], int]] = {
    "lightning.fabric.utilities.rank_zero": lambda module: module._get_rank() or 0,
    "lightning_fabric.utilities.rank_zero": lambda module: module._get_rank() or 0,
    "torchmetrics.utilities.prints": lambda _: int(os.environ.get("LOCAL_RANK", "0")),
}
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"  # Lets `torch.cuda.is_available` answer without starting CUDA.


@dataclass
class Preloaded:
    read: dict[str, str | None]  # The variables that libraries read, as the server was given them.
    written: dict[str, str]

    def stale_variable(self, environment: dict[str, str]) -> str | None:
        """A variable that a library may have kept a value of, other than the one that this rank is given."""
        return next((name for name, value in self.read.items() if environment.get(name) != value), None)

    def enter(self, environment: dict[str, str]) -> None:
        """Gives this process a rank's environment, as if the libraries had been imported in it."""
        os.environ.clear()
        os.environ.update({**environment, **self.written})
        for name, rank_of in _KEEP_THE_RANK.items():
            if name in sys.modules:
                sys.modules[name].rank_zero_only.rank = rank_of(sys.modules[name])


@contextlib.contextmanager
def _noting_reads(names: set[str]) -> Iterator[None]:
    kind: Any = type(os.environ)
    get = kind.__getitem__

    def get_and_note(self: Any, name: Any) -> Any:
        frame = sys._getframe(1)
        is_copy = frame.f_code.co_name in ("__iter__", "copy", "update")  # Of the whole environment.
        while frame.f_back is not None and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        if isinstance(name, str) and not is_copy and frame.f_globals.get("__name__") not in _KEEP_THE_RANK:
            names.add(name)
        return get(self, name)

    kind.__getitem__ = get_and_note
    try:
        yield
    finally:
        kind.__getitem__ = get


def _load(step: Import) -> None:
    """A failure is left for the rank to meet, where it is the program's own, or is caught by it."""
    with contextlib.suppress(ImportError):
        __import__(step.module, fromlist=[name for name in step.names if name != "*"])
        for name in step.names:
            getattr(sys.modules[step.module], name, None)  # Transformers imports a class when it is first asked for.


def _cuda_has_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)  # It fails until `cuInit` has run.


def _check_fit(before: set[str]) -> None:
    if trace.failure:
        raise NeedsColdStartError(trace.failure)
    if _cuda_has_started():
        raise NeedsColdStartError("a library starts CUDA when it is imported")
    if threading.active_count() > 1:
        raise NeedsColdStartError("a library starts a thread when it is imported")
    if "torch" in sys.modules and sys.modules["torch"].initial_seed() < 1 << 32:  # Its own seed has 53 random bits.
        raise NeedsColdStartError("a library seeds torch when it is imported")
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        is_new = name not in before or (name == "sitecustomize" and "_run_hidden_sitecustomize" not in vars(module))
        if is_new and isinstance(file, str) and os.path.isabs(file) and not _may_be_kept(name, file):
            raise NeedsColdStartError(f"{file} is not part of an installed library, and would run only once")


def _may_be_kept(name: str, file: str) -> bool:
    # Debian's own sitecustomize is a link into /etc, and torch writes one module to a temporary folder.
    return is_installed(file) or file.startswith("/etc/python") or name.startswith("_remote_module_")


def preload(program: Program) -> Preloaded:
    given, before = dict(os.environ), set(sys.modules)
    read: set[str] = set()
    own = {_NVML_CHECK}
    steps = first_steps(program)
    os.environ.setdefault(_NVML_CHECK, "1")
    with _noting_reads(read):
        for step in steps:
            if isinstance(step, Setting):
                own.add(step.name)
                os.environ[step.name] = os.environ.get(step.name, step.value) if step.is_default else step.value
                continue
            _load(step)
        for library, later in _LATER.items():
            for name in later if library in sys.modules else ():
                with contextlib.suppress(ImportError):
                    import_module(name)
    _check_fit(before)
    written = {name: value for name, value in os.environ.items() if given.get(name) != value and name not in own}
    return Preloaded({name: given.get(name) for name in read - _READ_AGAIN}, written)
