"""Notes what each module's import depends on and what it changes, while a fork server imports."""

from __future__ import annotations

import builtins
import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import resolve_name
from itertools import count, islice
from opcode import opname
from types import CodeType, FrameType
from typing import Any, NamedTuple

from gradgate._warm.namespaces import ABSENT, Change, Namespace, attributes, definer, is_standard, namespaces_of

# Import statements call its `_find_and_load` for a module that `sys.modules` lacks, and `import_module` always does.
machinery: Any = sys.modules["_frozen_importlib"]
Load = Callable[[str, Any], Any]


def as_machinery(function: Any) -> Any:
    """Tracebacks and warnings pass over the frames of importlib, and so over this function's."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


class Access(NamedTuple):
    """To an environment variable."""

    time: int
    is_write: bool
    name: str
    value: str | None


@dataclass(eq=False)
class Entry:
    name: str
    number: int
    step: int
    importer: Entry | None
    settings: dict[str, str | None]  # What the program was expected to have put in the environment by then.
    module: Any = ABSENT  # It stays so if the import failed.
    is_alias: bool = False  # Another module put it in `sys.modules`.
    names: frozenset[str] = frozenset()  # All that occur in its code.
    draws: bool = False  # From `random`.
    code: CodeType | None = None
    needs: set[str] = field(default_factory=set)
    sought: set[str] = field(default_factory=set)  # Whether they were found or not.
    takes_all_of: set[str] = field(default_factory=set)
    accesses: list[Access] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)  # The native ones that it loaded.
    patches: list[Change] = field(default_factory=list)
    own_names: set[str] | None = None  # Of a lazy module: those that it had before any was asked for.
    namespaces: list[Namespace] = field(default_factory=list)


def _mapped_libraries() -> set[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        return {line[line.index("/") : -1] for line in maps if ".so" in line and "/" in line}


def _names_in(module: CodeType) -> frozenset[str]:
    names: set[str] = set()
    codes = [module]
    for code in codes:
        names.update(code.co_names)
        for constant in code.co_consts:
            if type(constant) is CodeType:
                codes.append(constant)
            elif type(constant) is str and constant.isidentifier():
                names.add(constant)
    return frozenset(names)


def _takes_all_variables(reader: FrameType) -> bool:
    """As `dict(os.environ)` does. That says nothing of which ones matter."""
    operation = opname[reader.f_code.co_code[reader.f_lasti]]
    return reader.f_code.co_name in ("__iter__", "copy", "update") or "CALL" in operation or "DICT" in operation


class _Arguments(list[str]):
    """`sys.argv`, which tells when more than the program's name is read."""

    on_read: Callable[[], None]

    def __getitem__(self, index: Any) -> Any:
        if index != 0:
            self.on_read()
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[str]:
        self.on_read()
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        self.on_read()
        return super().__contains__(word)

    def __len__(self) -> int:
        self.on_read()
        return super().__len__()


class Ledger:
    def __init__(self, misdeed: Callable[[Ledger], str | None]) -> None:
        """`misdeed` says what has happened since its last call that a fork cannot imitate."""
        self.entries: dict[str, Entry] = {}  # In the order in which their imports began.
        self.unfit: dict[str, str] = {}  # For each module, what its import does.
        self.settings: dict[str, str | None] = {}
        self.first_namespaces: list[Namespace] = []  # Of the modules that the server itself imported.
        self.arguments = _Arguments(sys.argv)
        self.arguments.on_read = lambda: self._blame("reads the command line")
        self._misdeed = misdeed
        self._known = set(sys.modules)
        self._libraries = _mapped_libraries()
        self._running: list[Entry] = []
        self._steps, self._clock = count(), count()
        self._step = -1
        for name, module in list(sys.modules.items()):
            if not name.startswith(("gradgate", "__", "_frozen", "importlib._", "warnings")):
                self.first_namespaces += namespaces_of(name, module)
        self._namespaces = list(self.first_namespaces)

    def is_loaded(self, name: str) -> bool:
        return name in self.entries and self.entries[name].module is not ABSENT

    def note_draw(self) -> None:
        self._running[-1].draws = True

    def _blame(self, deed: str | None) -> None:
        if deed and self._running:
            self.unfit.setdefault(self._running[-1].name, deed)

    def _need(self, *names: str) -> None:
        if self._running:
            self._running[-1].needs.update(names)

    def _add(self, name: str) -> Entry:
        importer = self._running[-1] if self._running else None
        self.entries.pop(name, None)  # An import that failed may be tried again.
        entry = self.entries[name] = Entry(name, next(self._clock), self._step, importer, self.settings)
        entry.needs.add(name.rpartition(".")[0])
        return entry

    def _take_stock(self) -> None:
        """Puts what has just happened down to the module that is running."""
        if not self._running:
            return
        self._blame(self._misdeed(self))
        running = self._running[-1]
        self._known.update(entry.name for entry in self._running if entry.name in sys.modules)
        surplus = max(0, len(sys.modules) - len(self._known))
        for name in list(islice((name for name in reversed(sys.modules) if name not in self._known), surplus)):
            alias = self._add(name)
            alias.module, alias.is_alias = sys.modules[name], True
            alias.needs.add(running.name)
            running.needs.add(name)
            self._known.add(name)

    def _load(self, load: Load, name: str, import_: Any) -> Any:
        self._need(name)
        if name in sys.modules or any(entry.name == name for entry in self._running):
            return load(name, import_)
        parent = name.rpartition(".")[0]
        if parent and parent not in sys.modules:  # First, so that the parent is not taken for a part of its child.
            import_(parent)
            return self._load(load, name, import_)
        self._take_stock()
        entry = self._add(name)
        self._running.append(entry)
        try:
            entry.module = load(name, import_)
        finally:
            if name not in sys.modules:
                self._known.discard(name)
            self._take_stock()
            self._running.pop()
        if str(attributes(entry.module).get("__file__")).endswith(".so"):
            entry.libraries = sorted(_mapped_libraries() - self._libraries)
            self._libraries.update(entry.libraries)
        if "__getattr__" in attributes(entry.module) or hasattr(type(entry.module), "__getattr__"):
            entry.own_names = set(attributes(entry.module))
        return entry.module

    def _statement(self, name: str, globals_: Any, names: Sequence[str] | None, level: int) -> None:
        """Also one that found all it wanted in `sys.modules`."""
        name = resolve_name("." * level + name, globals_.get("__package__") or globals_["__name__"]) if level else name
        self._need(name)
        values = attributes(sys.modules.get(name))
        for wanted in names or ():
            if wanted == "*" and self._running:
                self._running[-1].takes_all_of.add(name)
            elif f"{name}.{wanted}" in sys.modules:
                self._need(f"{name}.{wanted}")
            elif name in self.entries and wanted not in (self.entries[name].own_names or values):
                self._need(definer(values.get(wanted)) or name)

    def _access(self, is_write: bool, name: object, value: str | None) -> None:
        if self._running and isinstance(name, str):
            self._running[-1].accesses.append(Access(next(self._clock), is_write, name, value))

    def find_spec(self, name: str, *_: object) -> None:
        if self._running and "." not in name:
            self._running[-1].sought.add(name)

    def _hooks(self) -> list[tuple[Any, str, Any]]:
        variables: Any = type(os.environ)
        load, statement, call = machinery._find_and_load, builtins.__import__, machinery._call_with_frames_removed
        get, put, remove = variables.__getitem__, variables.__setitem__, variables.__delitem__

        def import_(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            module = statement(name, globals, locals, fromlist, level)
            if self._running:  # A library may have kept this function.
                self._statement(name, globals, fromlist, level)
            return module

        def call_and_note(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if function is exec and self._running and self._running[-1].code is None:
                self._running[-1].code = args[0]
            return call(function, *args, **kwargs)

        def get_and_note(environ: Any, name: Any) -> Any:
            value = None
            try:
                value = get(environ, name)
                return value
            finally:
                if not _takes_all_variables(sys._getframe(1)):
                    self._access(False, name, value)

        def put_and_note(environ: Any, name: Any, value: Any) -> None:
            put(environ, name, value)
            self._access(True, name, value)

        def remove_and_note(environ: Any, name: Any) -> None:
            remove(environ, name)
            self._access(True, name, None)

        return [
            (machinery, "_find_and_load", as_machinery(lambda name, import_: self._load(load, name, import_))),
            (machinery, "_call_with_frames_removed", as_machinery(call_and_note)),
            (builtins, "__import__", as_machinery(import_)),
            (variables, "__getitem__", get_and_note),
            (variables, "__setitem__", put_and_note),
            (variables, "__delitem__", remove_and_note),
            (sys, "argv", self.arguments),
        ]

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Around one import of the program's."""
        self._step = next(self._steps)
        hooks = [(owner, name, hook, getattr(owner, name)) for owner, name, hook in self._hooks()]
        for owner, name, hook, _ in hooks:
            setattr(owner, name, hook)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            for owner, name, hook, original in hooks:
                if getattr(owner, name) is hook:
                    setattr(owner, name, original)
            self._note_patches([entry for entry in self.entries.values() if entry.step == self._step])

    def _note_patches(self, new: list[Entry]) -> None:
        if not new:
            return
        by_name = {entry.name: entry for entry in new if not is_standard(entry.module)}
        outermost = next((entry for entry in reversed(new) if entry.importer is None), new[0])
        for space in self._namespaces if by_name else ():
            for change in space.changes():
                if change.is_patch:
                    by_name.get(definer(change.new) or "", outermost).patches.append(change)
        for entry in new:
            entry.names = _names_in(entry.code) if entry.code else frozenset()
            if entry.module is not ABSENT and not entry.is_alias and not entry.name.startswith("gradgate."):
                entry.namespaces = namespaces_of(entry.name, entry.module)
                self._namespaces += entry.namespaces

    def settle(self) -> None:
        """From here on, a change is the program's."""
        for space in self._namespaces:
            space.changes()
