"""What `python ARG…` would run, and which installed libraries it is likely to import, found without running it."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from typing import Union

from gradgate._imports import is_installed
from gradgate._warm.variables import is_spawned


class NeedsColdStartError(Exception):
    """A forked process might not behave as a fresh one. The message is the reason."""


@dataclass(frozen=True)
class Program:
    script: str | None
    module: str | None
    arguments: list[str]
    code: str | None = None  # With which `multiprocessing` starts a child.

    @staticmethod
    def parse(words: Sequence[str]) -> Program:
        if is_spawned(words):
            return Program(None, None, [words[-1]], words[-2])
        first, rest = (words[0], list(words[1:])) if words else ("-", [])
        if first == "-u" and os.environ.get("PYTHONUNBUFFERED"):
            return Program.parse(rest)
        if first == "-m" and rest:
            return Program(None, rest[0], rest[1:])
        if first.startswith("-"):
            raise NeedsColdStartError(f"python is given {first}")
        return Program(first, None, rest)

    def folder(self) -> list[str]:
        """What Python puts first on `sys.path`."""
        if getattr(sys.flags, "safe_path", False):
            return []
        return [os.getcwd() if self.script is None else os.path.dirname(os.path.realpath(self.script))]


@dataclass(frozen=True)
class Import:
    module: str
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Setting:
    """What the program puts in the environment, which a library imported after it may read."""

    name: str
    value: str | None
    is_default: bool


Step = Union[Import, Setting]


_CHANGES_IMPORTS = ("environ.update", "environ.pop", "environ.setdefault", "putenv", "load_dotenv", "path.insert")


def _statements(body: list[ast.stmt], functions: dict[str, list[ast.stmt]]) -> Iterator[ast.stmt]:
    """Those that run whatever the arguments are, with those of the file's own functions where it first calls them."""
    for statement in body:
        call = statement.value if isinstance(statement, (ast.Expr, ast.Assign)) else None
        for node in ast.walk(call) if isinstance(call, ast.Call) else ():
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                yield from _statements(functions.pop(node.func.id, []), functions)
        if isinstance(statement, ast.FunctionDef):
            functions[statement.name] = statement.body
        is_main = isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"
        if is_main or isinstance(statement, (ast.Try, ast.With)):
            yield from _statements(statement.body, functions)  # type: ignore[attr-defined]
        else:
            yield statement


def _setting(statement: ast.stmt) -> Setting | None:
    if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Subscript):
        owner, parts, is_default = ast.unparse(target.value) + ".set", [target.slice, statement.value], False
    elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        owner, parts, is_default = ast.unparse(call.func), call.args, True
    else:
        return None
    texts = [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]
    if owner in ("os.environ.set", "os.environ.setdefault") and len(texts) == 2:
        return Setting(texts[0], texts[1], is_default)
    return None


class _Scan:
    """Follows the user's own modules in the order in which they would run."""

    def __init__(self, main: str | None) -> None:
        self.steps: list[Step] = []
        self._main = main
        self._seen: set[str] = set()
        self._changing_functions: set[str] = set()
        self._ended = False

    def _changes_imports(self, statement: ast.stmt) -> bool:
        for node in ast.walk(statement):
            if isinstance(node, ast.Call):
                called = ast.unparse(node.func)
                if called.endswith(_CHANGES_IMPORTS) or called.rpartition(".")[2] in self._changing_functions:
                    return True
            elif isinstance(node, (ast.Subscript, ast.Attribute)) and not isinstance(node.ctx, ast.Load):
                if ast.unparse(node).startswith(("os.environ", "environ", "sys.path", "sys.modules")):
                    return True
        return False

    def file(self, path: str, package: str) -> None:
        if path in self._seen:
            return
        self._seen.add(path)
        with open(path, "rb") as source:
            tree = ast.parse(source.read(), path)
        for statement in _statements(tree.body, {}):
            if self._ended:
                return
            if isinstance(statement, ast.Import):
                for alias in statement.names:
                    self.module(alias.name)
            elif isinstance(statement, ast.ImportFrom):
                parents = package.split(".")[: len(package.split(".")) + 1 - statement.level] if statement.level else []
                name = ".".join(filter(None, [*parents, statement.module]))
                self.module(name, tuple(alias.name for alias in statement.names))
            elif setting := _setting(statement):
                self.steps.append(setting)
            elif self._changes_imports(statement):
                if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                    self._changing_functions.add(statement.name)
                else:  # From here on, what an import finds or reads is known only when the program runs.
                    self._ended = True

    def module(self, name: str, names: tuple[str, ...] = ()) -> None:
        top, *below = name.split(".")
        spec = find_spec(top) if top and top != "__main__" and not self._ended else None
        if spec is None:
            return
        paths = [spec.origin] if spec.has_location and spec.origin else list(spec.submodule_search_locations or ())
        if name != self._main and all(map(is_installed, paths)):
            self.steps.append(Import(name, names))
            return
        self._source(spec, top)
        for depth in range(len(below)):
            spec = self._child(spec, ".".join([top, *below[: depth + 1]]))
        for child in names:
            self._child(spec, f"{name}.{child}")

    def _child(self, parent: ModuleSpec | None, name: str) -> ModuleSpec | None:
        if parent is None or parent.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(name.rpartition(".")[2], list(parent.submodule_search_locations))
        if spec is not None:
            self._source(spec, name)
        return spec

    def _source(self, spec: ModuleSpec, name: str) -> None:
        if spec.origin and spec.origin.endswith(".py"):
            self.file(spec.origin, name if spec.submodule_search_locations is not None else name.rpartition(".")[0])


def first_steps(program: Program) -> list[Step]:
    scan = _Scan(program.module)
    if program.module is not None:
        scan.module(program.module, ("__main__",))
    elif program.script is not None:
        if not os.path.isfile(program.script):
            raise NeedsColdStartError(f"{program.script} is not a file")
        scan.file(program.script, "")
    return scan.steps
