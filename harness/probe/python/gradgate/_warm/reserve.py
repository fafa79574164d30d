"""Keeps the server's modules out of a forked program's sight until it imports them, and learns what else it imports."""

from __future__ import annotations

import json
import os
import sys
import threading
from dataclasses import asdict
from itertools import count
from typing import Any

from gradgate._imports import notify_imported
from gradgate._warm.checks import KEEP_THE_RANK, Checks, accesses_of
from gradgate._warm.fitness import is_library
from gradgate._warm.ledger import Entry, as_machinery, machinery
from gradgate._warm.namespaces import ABSENT, Namespace, attributes, definer, is_standard
from gradgate._warm.opening import is_among_first_imports
from gradgate._warm.preload import Preloaded, set_variable
from gradgate._warm.program import Import, Setting, Step

_IMPORTS_BETWEEN_NOTES = 20  # So that the gate can tell a long import from a training.
_START_AGAIN = 75  # The gate reads the reason in the notes, and never takes this for the program's own status.


class _Imports(threading.local):
    def __init__(self) -> None:
        self.open: list[list[Step]] = []  # For each import that is running, the libraries that it has imported.


class Reserve:
    def __init__(self, loaded: Preloaded, notes: str) -> None:
        self.is_checking = True
        self._loaded, self._notes = loaded, notes
        self._hidden = dict(loaded.ledger.entries)
        self._bindings: dict[str, list[tuple[Namespace, str, Any]]] = {}
        self._checks = Checks(loaded)
        self._imports = _Imports()
        self._lock = threading.RLock()
        self._count = count(1)
        self._only_imported = True
        self._note({"pid": os.getpid()})
        self._hide()
        load = machinery._find_and_load

        def find_and_load(name: str, import_: Any) -> Any:
            if name in self._hidden and name not in sys.modules and self._hidden[name].module is not ABSENT:
                self._hand_out(name)
            if name in sys.modules:
                return load(name, import_)
            before = self._begin_import()
            try:
                return load(name, import_)
            finally:
                self._end_import(name, before)

        machinery._find_and_load = as_machinery(find_and_load)
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def _unbind(self, owner: str, space: Namespace, name: str) -> None:
        self._bindings.setdefault(owner, []).append((space, name, space.live[name]))
        space.put(name, ABSENT)

    def _hide(self) -> None:
        entries = self._hidden
        spaces = {space.module: space for space in self._loaded.ledger.first_namespaces if space.holder is None}
        spaces.update((name, entry.namespaces[0]) for name, entry in entries.items() if entry.namespaces)
        for name, entry in reversed(entries.items()):
            sys.modules.pop(name, None)
            for patch in reversed(entry.patches):
                patch.space.put(patch.key, patch.old)
            parent, _, child = name.rpartition(".")
            if entry.namespaces and parent in spaces and spaces[parent].live.get(child) is entry.module:
                self._unbind(name, spaces[parent], child)
            for key in spaces[name].live.keys() - entry.own_names if entry.own_names and name in spaces else ():
                source = definer(spaces[name].live[key])
                if source is not None and source != name and source in entries:
                    self._unbind(source, spaces[name], key)

    def _closure(self, name: str) -> list[Entry]:
        """A module and the hidden ones that it imports, in the server's order."""
        found, waiting = {name}, [name]
        while waiting:
            new = {need for need in self._hidden[waiting.pop()].needs if need in self._hidden} - found
            waiting += new
            found |= new
        return sorted((self._hidden[name] for name in found), key=lambda entry: entry.number)

    def _hand_out(self, name: str) -> None:
        with self._lock:
            if name not in self._hidden:
                return
            entries = self._closure(name)
            is_checking, self.is_checking = self.is_checking, False  # The checks may import too.
            self._only_imported = self._only_imported and is_among_first_imports()
            objections = self._checks.objections(entries, self._only_imported) if is_checking else {}
            if objections:
                later = self._checks.rank_readers(list(self._hidden.values()))  # Or each would cost a new server.
                self._note({"plan": self._loaded.without({**objections, **later})})
                os._exit(_START_AGAIN)
            self.is_checking = is_checking
            entries = [entry for entry in entries if self._hidden.pop(entry.name, None)]
            self._checks.arrived(entries)
            self._restore(entries)
        for entry in entries:
            if entry.module is not ABSENT:
                notify_imported(entry.name)

    def _restore(self, entries: list[Entry]) -> None:
        for access, _ in accesses_of(entries):
            if access.is_write:
                set_variable(access.name, access.value)
                self._checks.expected.pop(access.name, None)
                if access.value is not None:
                    self._checks.expected[access.name] = access.value
        for entry in entries:
            if entry.module is not ABSENT:
                sys.modules.setdefault(entry.name, entry.module)
            for space, key, value in self._bindings.pop(entry.name, ()):
                space.put(key, value)
            for patch in entry.patches:
                patch.space.put(patch.key, patch.new)
        for name, rank_of in KEEP_THE_RANK.items():
            if any(entry.name == name for entry in entries):
                sys.modules[name].rank_zero_only.rank = rank_of(sys.modules[name])

    def _begin_import(self) -> list[Step]:
        is_outermost = not self._imports.open
        self._imports.open.append([])
        if next(self._count) % _IMPORTS_BETWEEN_NOTES == 0:
            self._note({"pid": os.getpid()})
        return [Setting(*pair, False) for pair in self._checks.own_settings().items()] if is_outermost else []

    def _end_import(self, name: str, settings: list[Step]) -> None:
        steps = self._imports.open.pop()
        module = sys.modules.get(name)
        self._only_imported &= module is not None and (is_standard(module) or name.startswith("gradgate."))
        if attributes(module).get("__spec__") and name not in self._loaded.left_out and is_library(name, module):
            steps = [Import(name)]
        if self._imports.open:
            self._imports.open[-1] += steps
        elif steps:
            self._note({"steps": list(map(asdict, settings + steps))})

    def _note(self, note: dict[str, Any]) -> None:
        descriptor = os.open(self._notes, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(descriptor, json.dumps(note).encode() + b"\n")
        os.close(descriptor)
