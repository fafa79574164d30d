"""Whether modules that were imported ahead would come out the same if they were imported now."""

from __future__ import annotations

import mmap
import os
import random
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

from gradgate._imports import is_own
from gradgate._warm.ledger import Access, Entry, machinery
from gradgate._warm.namespaces import ABSENT, Change, Namespace, attributes, definer, is_standard
from gradgate._warm.preload import NVML_CHECK, Preloaded
from gradgate._warm.uses import Use, first_use
from gradgate._warm.variables import is_per_run, may_differ

# Read when a library is imported, and again wherever it matters.
_READ_AGAIN = {"CUDA_VISIBLE_DEVICES", NVML_CHECK}
# These keep the rank in `rank_zero_only.rank` when they are imported, and this is how each finds it.
KEEP_THE_RANK: dict[str, Any] = {
    "lightning.fabric.utilities.rank_zero": lambda module: module._get_rank() or 0,
    "lightning_fabric.utilities.rank_zero": lambda module: module._get_rank() or 0,
    "torchmetrics.utilities.prints": lambda _: int(os.environ.get("LOCAL_RANK", "0")),
}
_CHECKED_APART = {"sys.argv", "sys.path", "sys.meta_path"}
_USE_THE_DEFAULT_DTYPE = ("get_default_dtype", "tensor", "zeros", "ones", "empty", "full", "arange", "linspace", "eye")

Objection = tuple[str, str]  # A module, and why it would differ.


@cache
def _names_variable(library: str, name: str) -> bool:
    """Native code cannot be seen to read a variable, but it holds the name."""
    try:
        with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(os.fsencode(name) + b"\0") >= 0
    except (OSError, ValueError):
        return True


def accesses_of(entries: list[Entry]) -> list[tuple[Access, Entry]]:
    return sorted(((access, entry) for entry in entries for access in entry.accesses), key=lambda pair: pair[0].time)


def _sets_default(entry: Entry, read: Access, value: str | None) -> bool:
    """Whether the module found a variable missing, and then gave it this value."""
    following = next((access for access in entry.accesses if access.name == read.name and access.is_write), None)
    return read.value is None and following is not None and following.time > read.time and following.value == value


def _is_bookkeeping(change: Change) -> bool:
    """A change that comes of using a module, and not of wanting it to behave in another way."""
    if change.is_the_probes or str(change) in _CHECKED_APART:
        return True
    if change.space.holder is not None:
        return change.old is ABSENT and not change.space.is_registry and str(change.key).endswith("__")
    if change.old is ABSENT:  # A submodule, or what a lazy module has handed out.
        source = attributes(change.new).get("__name__") or definer(change.new) or ""
        return source.partition(".")[0] == change.space.module.partition(".")[0] or change.is_own_state
    return (change.old is None or is_standard(sys.modules.get(change.space.module))) and change.is_own_state


class Checks:
    def __init__(self, loaded: Preloaded) -> None:
        self._loaded = loaded
        self._path, self._finders = list(sys.path), list(sys.meta_path)
        self._import = sys.modules["builtins"].__import__
        self._spaces: dict[str, list[Namespace]] = {}  # Those in sight, by their names.
        self._watch(loaded.ledger.first_namespaces)
        self._changed: dict[tuple[Namespace, Any], Use] = {}
        self._patches = [(entry, patch) for entry in loaded.ledger.entries.values() for patch in entry.patches]
        self._random = random.getstate()
        self._arrived: set[Entry] = set()
        self.expected = dict(os.environ)  # The environment, had only the libraries changed it.

    def arrived(self, entries: list[Entry]) -> None:
        self._arrived.update(entries)
        for entry in entries:
            self._watch(entry.namespaces)

    def _watch(self, spaces: list[Namespace]) -> None:
        for space in spaces:
            self._spaces.setdefault(space.name, []).append(space)

    def _spaces_in_reach(self, entries: list[Entry]) -> list[Namespace]:
        """Looking through all of them at each import would take longer than a few steps do."""
        needs = {need for entry in entries for need in entry.needs}
        names = {"builtins", *(need.rpartition(".")[2] for need in needs)}.union(*(entry.names for entry in entries))
        names.update(patch.space.name for entry in entries for patch in entry.patches)
        return [space for name in names & self._spaces.keys() for space in self._spaces[name]]

    def objections(self, entries: list[Entry], only_imported: bool) -> dict[str, str]:
        found = [*self._to_variables(entries), *self._to_origins(entries)]
        if not all(is_standard(entry.module) for entry in entries):
            # To look for changes touches most of the server's memory, which the copy must then make its own.
            found += [*(() if only_imported else self._to_changes(entries)), *self._to_order(entries)]
        if drawing := [entry.name for entry in entries if entry.draws and random.getstate() != self._random]:
            found += [(name, f"{name} draws from `random`, which the program has used by then") for name in drawing]
        return dict(found)

    def rank_readers(self, entries: list[Entry]) -> dict[str, str]:
        """Those that will object whenever they are imported, since no server has this process's rank or run."""
        return dict(self._to_reads([pair for pair in accesses_of(entries) if is_per_run(pair[0].name)], {}))

    def own_settings(self) -> dict[str, str | None]:
        now = dict(os.environ)
        names = {name for name, _ in now.items() ^ self.expected.items()}
        return {name: now.get(name) for name in names if not may_differ(name)}

    def _to_reads(self, accesses: list[tuple[Access, Entry]], written: dict[str, str | None]) -> Iterator[Objection]:
        """Adds to `written` what the modules set."""
        for access, entry in accesses:
            if access.is_write:
                written[access.name] = access.value
                continue
            is_kept = access.name not in _READ_AGAIN and entry.name not in KEEP_THE_RANK
            now = written.get(access.name, os.environ.get(access.name))
            if is_kept and now != access.value and not _sets_default(entry, access, now):
                yield entry.name, f"{entry.name} reads {access.name} when it is imported"

    def _to_variables(self, entries: list[Entry]) -> Iterator[Objection]:
        written: dict[str, str | None] = {}
        yield from self._to_reads(accesses_of(entries), written)
        native = [entry for entry in entries if entry.libraries and not is_standard(entry.module)]
        own = self.own_settings() if native else {}
        for entry in native:
            for name in {*own, *entry.settings} - _READ_AGAIN - written.keys():
                then = entry.settings.get(name, self._loaded.given.get(name))
                if os.environ.get(name) != then and any(_names_variable(file, name) for file in entry.libraries):
                    yield entry.name, f"{entry.name} loads a library that may read {name}"

    def _to_origins(self, entries: list[Entry]) -> Iterator[Objection]:
        """The program may have put another module in a library's place, or have changed where imports look."""
        known = self._loaded.ledger.entries
        hooks = [finder for finder in sys.meta_path if finder not in self._finders and not _is_the_probes(finder)]
        folders = [folder for folder in sys.path if folder not in self._path]
        is_rearranged = [folder for folder in sys.path if folder in self._path] != self._path
        for entry in entries:
            if sys.modules["builtins"].__import__ is not self._import or _is_claimed(entry, hooks):
                yield entry.name, f"the program hooks the import of {entry.name}"
            for name in (entry.needs | entry.sought) & known.keys():
                if sys.modules.get(name, known[name].module) is not known[name].module:
                    yield entry.name, f"the program has its own {name}, which {entry.name} imports"
            for name in entry.sought:
                module = known[name].module if name in known else ABSENT
                if name in sys.modules:
                    differs = sys.modules[name] is not module and name not in known
                else:
                    is_nearby = folders and _PATH_FINDER.find_spec(name, folders)
                    origin = getattr(attributes(module).get("__spec__"), "origin", None)
                    differs = bool(is_nearby or is_rearranged) and _origin(name) != origin
                if differs:
                    yield entry.name, f"{entry.name} would find another {name}"

    def _to_changes(self, entries: list[Entry]) -> Iterator[Objection]:
        for space in self._spaces_in_reach(entries):
            for change in space.changes():
                earlier = self._changed.pop((space, change.key), None)
                change.old = earlier.change.old if earlier else change.old
                if change.old is not change.new and not _is_bookkeeping(change):
                    self._changed[space, change.key] = Use(change)
        uses = list(self._changed.values())
        defaults = self._torchs_defaults()
        for entry in entries:
            used = first_use(entry, uses)
            if used is None and not entry.name.startswith("torch."):
                used = first_use(entry, defaults)
            used = used or next((patch for patch in entry.patches if (patch.space, patch.key) in self._changed), None)
            if used is not None:
                yield entry.name, f"{entry.name} uses {used}, which the program changes before it imports that"

    def _torchs_defaults(self) -> list[Use]:
        torch = self._loaded.ledger.entries.get("torch")
        if torch is None or torch not in self._arrived or torch.module.get_default_dtype() == torch.module.float32:
            return []
        return [Use(Change(torch.namespaces[0], name, ABSENT, ABSENT)) for name in _USE_THE_DEFAULT_DTYPE]

    def _to_order(self, entries: list[Entry]) -> Iterator[Objection]:
        """One library patches what another uses, and the program does not import them in the server's order."""
        now = set(entries)
        for patcher, patch in self._patches:
            if patcher in now:
                continue
            is_made = patcher in self._arrived
            affected = [e for e in entries if (e.step < patcher.step if is_made else e.step > patcher.step)]
            use = Use(patch) if affected else None
            for entry in affected:
                is_rival = any(own.space is patch.space and own.key == patch.key for own in entry.patches)
                if use is not None and (is_rival or first_use(entry, [use])):
                    yield entry.name, f"{entry.name} uses {patch}, which {patcher.name} changes"


_PATH_FINDER: Any = sys.modules["_frozen_importlib_external"].PathFinder


def _origin(name: str) -> str | None:
    return getattr(machinery._find_spec(name, None), "origin", None)


def _is_the_probes(finder: object) -> bool:
    return is_own(attributes(sys.modules.get(type(finder).__module__)).get("__file__") or "")


def _is_claimed(entry: Entry, finders: list[Any]) -> bool:
    spec = attributes(entry.module).get("__spec__")
    if not finders or entry.is_alias or spec is None or not spec.has_location:
        return False
    folder = os.path.dirname(spec.origin)
    folder = os.path.dirname(folder) if spec.submodule_search_locations is not None else folder
    path = [folder] if "." in entry.name else None
    return any(finder.find_spec(entry.name, path, None) for finder in finders if hasattr(finder, "find_spec"))
