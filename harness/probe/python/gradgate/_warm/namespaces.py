"""Finds what has been assigned to in modules, in their classes, and in their registries."""

from __future__ import annotations

import dis
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import is_
from types import CodeType, FunctionType, ModuleType
from typing import Any

ABSENT: Any = object()
_LARGEST_REGISTRY = 2000
_NO_REGISTRY = re.compile("^__|cache|memo", re.IGNORECASE)
# While this is unset, torch puts registrations aside and makes them later, so the order of imports does not matter.
_EITHER_ORDER = {"torch.utils._pytree._cxx_pytree_imported"}
_STANDARD = os.path.dirname(os.__file__) + os.sep


def attributes(module: object) -> dict[str, Any]:
    """Without waking a lazy module."""
    found: dict[str, Any] = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    return found


def is_standard(module: object) -> bool:
    file = attributes(module).get("__file__")
    return not isinstance(file, str) or (file.startswith(_STANDARD) and "-packages" not in file)


def definer(value: object) -> str | None:
    """The name of the module that made a function or a class."""
    if type(value) is FunctionType:
        name = value.__globals__.get("__name__")
    else:
        name = vars(value).get("__module__") if issubclass(type(value), type) else None
    return name if type(name) is str else None


class Namespace:
    """A module's attributes or, with `holder`, those of the class or dictionary that the module has under that name."""

    __slots__ = ("_owner", "_saved", "holder", "live", "module")

    def __init__(self, module: str, holder: str | None, owner: Any) -> None:
        self.module, self.holder, self._owner = module, holder, owner
        self.live = owner if type(owner) is dict else vars(owner)
        self._saved = self.live.copy()

    @property
    def is_registry(self) -> bool:
        return self.holder is not None and self.live is self._owner

    @property
    def name(self) -> str:
        """By which code would reach it."""
        return self.holder or self.module.rpartition(".")[2]

    def changes(self) -> list[Change]:
        """Since the last call."""
        live, saved = self.live, self._saved
        if len(live) == len(saved) and all(map(is_, live.values(), saved.values())):
            return []
        now = self._saved = live.copy()
        changes = (Change(self, key, saved.get(key, ABSENT), now.get(key, ABSENT)) for key in {**saved, **now})
        return [change for change in changes if change.old is not change.new]

    def put(self, key: Any, value: Any) -> None:
        """An assignment that `changes` does not report."""
        if self.live is not self._owner:
            type.__setattr__(self._owner, key, value)
        for space in (self._saved, self.live) if self.live is self._owner else (self._saved,):
            if value is ABSENT:
                space.pop(key, None)
            else:
                space[key] = value


def namespaces_of(name: str, module: object) -> list[Namespace]:
    """The module's own comes first."""
    found = [Namespace(name, None, attributes(module))]
    for holder, value in list(found[0].live.items()):
        is_class = issubclass(type(value), type) and definer(value) == name
        is_registry = type(value) is dict and len(value) <= _LARGEST_REGISTRY and not _NO_REGISTRY.search(str(holder))
        if is_class or (is_registry and not is_standard(module)):
            found.append(Namespace(name, holder, value))
    return found


@dataclass(eq=False)
class Change:
    space: Namespace
    key: Any
    old: Any
    new: Any

    def __str__(self) -> str:
        path = ".".join(filter(None, [self.space.module, self.space.holder]))
        return path if self.space.is_registry else f"{path}.{self.key}"

    @property
    def is_the_probes(self) -> bool:
        value = self.new.__func__ if type(self.new) in (staticmethod, classmethod) else self.new
        value = value.func if type(value) is partial else value.fget if type(value) is property else value
        return (definer(value) or definer(type(value)) or "").startswith("gradgate.")

    @property
    def is_own_state(self) -> bool:
        """Whether the module's own functions assign to this name."""
        codes = (code for code in functions_in(self.space).values() if self.key in code.co_names)
        steps = (step for code in codes for step in dis.get_instructions(code))
        return any(step.opname == "STORE_GLOBAL" and step.argval == self.key for step in steps)

    @property
    def is_patch(self) -> bool:
        """Whether code or a setting was replaced from outside. Such a change can be undone and made again."""
        if self.old is ABSENT or self.new is ABSENT or self.is_the_probes or str(self) in _EITHER_ORDER:
            return False
        if callable(self.old) or type(self.old) in (staticmethod, classmethod, property):
            return True
        return self.space.holder is None and type(self.old) in (bool, int, float, str) and not self.is_own_state


def functions_in(space: Namespace) -> dict[str, CodeType]:
    def own() -> Iterator[tuple[str, CodeType]]:
        for name, value in space.live.copy().items():
            function = value.__wrapped__ if type(value).__name__ == "_lru_cache_wrapper" else value
            if type(function) is FunctionType and function.__globals__ is space.live:
                yield name, function.__code__

    return dict(own())
