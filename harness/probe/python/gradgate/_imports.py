"""Runs a function once a module has been imported, so that the probe never imports a framework itself."""

from __future__ import annotations

import os
import site
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGE = os.path.dirname(os.path.realpath(__file__))

_waiting: dict[str, list[Callable[[], None]]] = {}


def notify_imported(name: str) -> None:
    for action in _waiting.pop(name, []):
        action()


class _Finder:
    """Lets the other finders find a module, and adds the waiting functions to its loader."""

    def __init__(self) -> None:
        self._asking: set[str] = set()  # Other tools' finders delegate as this one does, and so call it back.

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting or name in self._asking:
            return None
        self._asking.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._asking.remove(name)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_notify(module: ModuleType) -> None:
                execute(module)
                notify_imported(module.__name__)

            spec.loader.exec_module = execute_and_notify  # type: ignore[method-assign]
        return spec


_finder = _Finder()


def when_imported(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        action()
        return
    _waiting.setdefault(name, []).append(action)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def is_own(file: str) -> bool:
    return file.startswith(os.path.dirname(__file__) + os.sep)


@cache
def _library_folders() -> tuple[str, ...]:
    # The standard library's folder is found through a module, since a virtual environment has none of its own.
    folders = [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages(), _PACKAGE]
    folders += [entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages")]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


@cache
def is_installed(file: str) -> bool:
    """Whether a file belongs to Python or an installed library. An editable install is the user's own code."""
    folders = _library_folders()
    return file.startswith(("<frozen", *folders)) or os.path.realpath(file).startswith(folders)
