"""Makes a forked process into what `python ARG…` would have been, runs the program, and exits."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import ctypes
import fcntl
import gc
import importlib
import os
import resource
import runpy
import signal
import sys
import threading
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

from gradgate import _session
from gradgate._exit import leave
from gradgate._imports import is_installed
from gradgate._warm.preload import Preloaded
from gradgate._warm.program import Program
from gradgate._warm.reserve import Reserve


def _reseed() -> None:
    """Or a script with no seed would repeat when it is warm, and only then. `random` does this by itself."""
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


def _execute(program: Program) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = main
    if program.code is not None:
        exec(program.code, vars(main))
        return
    if program.script is None:
        runpy._run_module_as_main(program.module)  # type: ignore[attr-defined]
        return
    path = os.path.join(os.getcwd(), program.script)
    vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    exec(code, vars(main))


def _status_of(program: Program) -> int:
    """The exit status, or minus the signal to die of."""
    try:
        _execute(program)
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return (leaving.code or 0) & 0xFF
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error.with_traceback(frames), frames
        sys.excepthook(type(error), error, frames)
        return -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _finalize_own_modules(inherited: set[str]) -> None:
    """Runs the destructors of what the user's modules hold, as the interpreter would."""
    for name in (set(sys.modules) - inherited) | ({"__main__", "__mp_main__"} & set(sys.modules)):
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if name in inherited or (isinstance(file, str) and not is_installed(file)):
            del sys.modules[name]
    gc.collect()


def _take_descriptors(received: list[int], numbers: list[int]) -> None:
    clear = max(numbers, default=2) + 1
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, clear) for descriptor in received]
    for descriptor in (0, 1, 2, *received):
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers):
        os.dup2(descriptor, number)
        os.close(descriptor)


def _inherit(inheritance: dict[str, Any], descriptors: list[int]) -> None:
    os.setsid()
    _take_descriptors(descriptors, inheritance["descriptors"])
    ctypes.CDLL(None).gradgate_enter_view(os.fsencode(inheritance["env"]["GRADGATE_VIEW"]))
    os.chdir(inheritance["cwd"])
    os.umask(inheritance["umask"])
    os.environ.clear()
    os.environ.update(inheritance["env"])
    for limit, values in inheritance["limits"].items():
        with contextlib.suppress(ValueError):  # Only root may raise a hard limit.
            resource.setrlimit(limit, values)
    for number in inheritance["ignored"]:
        signal.signal(number, signal.SIG_IGN)


def _reserve_for(program: Program, loaded: Preloaded, notes: str) -> Reserve:
    if program.code or program.folder() == loaded.folder:  # A spawned child is about to take its parent's path.
        return Reserve(loaded, notes)
    # A guest of this server. The checks take its folder for one that the program has added, and so look into it.
    index = sys.path.index(loaded.folder[0]) if loaded.folder[0] in sys.path else 0
    sys.path[index : index + 1] = [folder for folder in sys.path[index : index + 1] if folder not in loaded.folder]
    reserve = Reserve(loaded, notes)
    sys.path[index:index] = program.folder()
    return reserve


def run(inheritance: dict[str, Any], descriptors: list[int], loaded: Preloaded, notes: str) -> NoReturn:
    _inherit(inheritance, descriptors)
    program = Program.parse(inheritance["words"])
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[1:] = inheritance["words"]
    sys.argv[:] = loaded.ledger.arguments[:] = [program.script or ("-c" if program.code else "-m"), *program.arguments]
    inherited = set(sys.modules)
    importlib.invalidate_caches()
    _reseed()
    reserve = _reserve_for(program, loaded, notes)
    if os.environ.get("GRADGATE_TRACE"):
        _session.start()
    else:
        _session.take_gpu()
    status = _status_of(program)
    threading._shutdown()  # type: ignore[attr-defined]
    reserve.is_checking = False  # The exit handlers of modules that the program never imported run too.
    atexit._run_exitfuncs()
    _finalize_own_modules(inherited)
    if status < 0:
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    leave(status)
