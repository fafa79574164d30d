"""The variables that each statement of the user's own code reads and sets, and the numbers that they hold."""

from __future__ import annotations

import ast
import inspect
import linecache
from collections.abc import Iterator
from functools import cache
from numbers import Real
from types import FrameType
from typing import Any, NamedTuple

from gradgate._imports import is_installed, is_own

_LONGEST_TUPLE = 8
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Variable(NamedTuple):
    """A name, and the attributes and constant keys after it."""

    root: str
    steps: tuple[str | int, ...] = ()

    @property
    def name(self) -> str:
        """The last word alone, which a number mostly keeps as it is passed on."""
        words = [step for step in self.steps if isinstance(step, str)]
        is_item = bool(self.steps) and isinstance(self.steps[-1], int)
        return [self.root, *words][-1] + (f"[{self.steps[-1]}]" if is_item else "")

    def numbers_in(self, frame: FrameType) -> list[tuple[str, float]]:
        """It runs no property or other code of the user's."""
        scope = frame.f_locals
        value: Any = scope[self.root] if self.root in scope else frame.f_globals.get(self.root)
        for step in self.steps:
            if issubclass(type(value), dict) and dict.__contains__(value, step):
                value = dict.__getitem__(value, step)
            elif isinstance(step, str):
                value = inspect.getattr_static(value, step, None)
            else:
                value = value[step] if type(value) in (list, tuple) and step < len(value) else None
        return numbers_of(self.name, value)


class Literal(NamedTuple):
    name: str  # Of the nearest keyword or key around it.
    value: float
    line: int


class Statement(NamedTuple):
    line: int
    reads: tuple[Variable, ...]
    sets: tuple[Variable, ...]
    literals: tuple[Literal, ...]
    lines: dict[str, int]  # Of each keyword, and of each variable that is read.
    defaults: dict[str, ast.expr]  # Of a function's parameters.

    def default_for(self, parameter: str, value: float, frame: FrameType) -> Literal | None:
        """The parameter's default, if it has this value. It is named as the variable that it is, if any."""
        node = self.defaults.get(parameter)
        for part, _ in _parts(node) if node else ():
            variable = _variable(part)
            held = variable.numbers_in(frame) if variable else numbers_of("", getattr(part, "value", None))
            if name := next((name or parameter for name, number in held if number == value), None):
                return Literal(name, value, getattr(part, "lineno", self.line))
        return None


def numbers_of(name: str, value: Any) -> list[tuple[str, float]]:
    if type(value) in (list, tuple) and len(value) <= _LONGEST_TUPLE:
        items = [(f"{name}[{at}]", item) for at, item in enumerate(value)]
    else:
        items = [(name, value)]
    found = [(key, item) for key, item in items if issubclass(type(item), Real) and abs(item) < 2**63]
    return [(key, item if type(item) is int else float(item)) for key, item in found]


def _variable(node: ast.AST) -> Variable | None:
    if isinstance(node, ast.Name):
        return Variable(node.id)
    if isinstance(node, ast.Attribute):
        step: object = node.attr
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        step = node.slice.value
    else:
        return None
    owner = _variable(node.value)
    return Variable(owner.root, (*owner.steps, step)) if owner and isinstance(step, (str, int)) else None


def _parts(node: ast.AST, name: str = "") -> Iterator[tuple[ast.AST, str]]:
    """Less the statements inside it, and the inner parts of a variable."""
    yield node, name
    if isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values):
            yield from _parts(value, str(key.value) if isinstance(key, ast.Constant) else name)
    elif _variable(node) is None:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt):
                yield from _parts(child, child.arg or name if isinstance(child, ast.keyword) else name)


def _defaults(node: ast.stmt) -> dict[str, ast.expr]:
    if not isinstance(node, _FUNCTIONS):
        return {}
    given = node.args
    by_place = zip(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults))
    return {each.arg: default for each, default in [*by_place, *zip(given.kwonlyargs, given.kw_defaults)] if default}


def _statement(node: ast.stmt) -> Statement:
    reads, sets, literals, lines = [], [], [], {}
    for part, name in _parts(node):
        if isinstance(part, ast.keyword) and part.arg:
            lines[part.arg] = part.lineno
        elif isinstance(part, ast.expr) and (variable := _variable(part)) is not None:
            lines.setdefault(variable.name, part.lineno)
            is_set = isinstance(getattr(part, "ctx", None), ast.Store)
            sets += [variable] if is_set else []
            reads += [variable] if not is_set or isinstance(node, ast.AugAssign) else []
        elif isinstance(part, ast.Constant) and type(part.value) is float and part.value % 1 > 0:
            literals += [Literal(name, part.value, part.lineno)] if name or isinstance(node, _FUNCTIONS) else []
    return Statement(node.lineno, tuple(dict.fromkeys(reads)), tuple(sets), tuple(literals), lines, _defaults(node))


@cache
def statements_of(file: str) -> dict[int, Statement]:
    """The innermost one on each line. None at all for a library's file."""
    if file.startswith("<") or is_own(file) or is_installed(file):
        return {}
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
        found = {}
        for node in ast.walk(tree):  # From the outside in.
            if isinstance(node, ast.stmt):
                first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
                found.update(dict.fromkeys(range(first, (node.end_lineno or node.lineno) + 1), _statement(node)))
    except (SyntaxError, ValueError, RecursionError):  # Code may be compiled under the name of any file.
        return {}
    return found
