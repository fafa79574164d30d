"""Makes a forked process into what `python ARG…` would have been, runs the program, and exits."""

from __future__ import annotations

import atexit
import builtins
import gc
import importlib
import os
import runpy
import signal
import sys
import threading
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import NoReturn

from gradgate import _session
from gradgate._exit import leave
from gradgate._imports import is_installed
from gradgate._warm.program import Program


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
    sys.argv[:] = [program.script or "-m", *program.arguments]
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


def run(words: list[str]) -> NoReturn:
    program = Program.parse(words)
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[1:] = words
    sys.path[:0] = program.folder()
    inherited = set(sys.modules)
    importlib.invalidate_caches()
    _reseed()
    if os.environ.get("GRADGATE_TRACE"):
        _session.start()
    status = _status_of(program)
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    _finalize_own_modules(inherited)
    if status < 0:
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    leave(status)
