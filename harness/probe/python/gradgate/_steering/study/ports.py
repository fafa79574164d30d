"""What enters and leaves each module, and its gradient."""

from __future__ import annotations

import inspect
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradgate._probe.batches import leaves
from gradgate._probe.hooks import Arguments, guarded
from gradgate._probe.models import class_name, positional_names
from gradgate._probe.training import training
from gradgate._probe.weights import local_part
from gradgate._source import callers, line_of
from gradgate._steering.study.row_sketch import RowLayout, View
from gradgate._trace import Record, trace


@dataclass
class _Call:
    module: Module
    layout: RowLayout
    fields: Record  # The fields that all its records have.
    orders: dict[tuple[bool, str], int] = field(default_factory=dict)  # Of its inputs and outputs.


def _slots(value: object) -> Iterator[tuple[str, Tensor]]:
    return (("".join(f".{key}" for key in path), tensor) for path, tensor in leaves(value, 3))


def _argument_name(module: Module, slot: str) -> str:
    """The innermost key on the way to an input, or else the name of its parameter."""
    _, _, first, *inner = slot.split(".")
    names = [key for key in (first, *inner) if not key.isdigit()] or positional_names(module)[int(first) :][:1]
    return names[-1] if names else ""


def _source_of(module: Module) -> str:
    forward = inspect.unwrap(module.forward)
    code = getattr(getattr(forward, "func", forward), "__code__", None)
    return "" if code is None else f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"


def _line_of_call(caller: Module | None) -> str:
    """In the caller's own code, where a library has wrappers between the two."""
    frames = list(callers())
    own = (frame for frame in frames if caller is not None and frame.f_locals.get("self") is caller)
    frame = next(own, frames[0] if frames else None)
    return "" if frame is None else line_of(frame)


def _is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class Ports:
    def __init__(self) -> None:
        self.is_recording = False
        self._layout: RowLayout | None = None
        self._open: list[_Call] = []
        self._calls: Counter[str] = Counter()
        self._described: set[str] = set()
        self._order = count()
        # Reentrant checkpointing makes a call without autograd, and makes it again with it in the backward pass.
        self._to_repeat: dict[str, list[_Call]] = {}
        self._repeating: dict[str, _Call] = {}

    def install(self, name: str, module: Module) -> list[Any]:
        """Outside the module's other hooks, which may shard or cast what it is given."""
        return [
            module.register_forward_pre_hook(partial(guarded, self._enter, name), prepend=True, with_kwargs=True),
            module.register_forward_hook(partial(guarded, self._leave, name), always_call=True),
        ]

    def begin_rows(self, layout: RowLayout | None) -> None:
        self._layout, self._open = layout, []
        self._calls.clear()

    def _enter(self, name: str, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments | None:
        if _is_in_backward():
            if not self._to_repeat.get(name):
                return None
            call = self._repeating[name] = self._to_repeat[name].pop()
        elif self.is_recording and self._layout is not None:
            call = self._begin_call(name, module, self._layout)
            self._record(call, (args, kwargs), output=False)
        else:
            return None
        return self._with_own_inputs(call, args, kwargs)

    def _leave(self, name: str, module: Module, _: object, result: object) -> None:
        if _is_in_backward():
            call = self._repeating.pop(name, None)
        elif call := self._open.pop() if self._open and self._open[-1].module is module else None:
            self._record(call, result, output=True)
        if call is not None:
            for slot, tensor in _slots(result):
                self._follow(call, slot, tensor, output=True)

    def _begin_call(self, name: str, module: Module, layout: RowLayout) -> _Call:
        outer = self._open[-1] if self._open else None
        caller = "" if outer is None else outer.fields["module"]
        if name not in self._described:
            self._described.add(name)
            about = {"class": class_name(module), "source": _source_of(module)}
            trace.write("study", what="module", name=name, caller=caller, **about)
        self._calls[name] += 1
        line = _line_of_call(None if outer is None else outer.module)
        call = _Call(module, layout, {"module": name, "call": self._calls[name], "caller": caller, "line": line})
        self._open.append(call)
        if not torch.is_grad_enabled():
            self._to_repeat.setdefault(name, []).append(call)
        return call

    def _record(self, call: _Call, values: object, *, output: bool) -> None:
        for slot, tensor in _slots(values):
            if (view := call.layout.view_of(tensor)) is not None:
                call.orders[output, slot] = next(self._order)
                self._write(call, slot, view, tensor, output=output, gradient=False)

    def _with_own_inputs(self, call: _Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """A tensor's gradient is the sum over all that use it. That of a view is what this module passes back."""
        views: dict[int, Tensor] = {}

        def own(slot: str, value: Any) -> Any:
            if type(value) is not Tensor or not value.requires_grad or (False, slot) not in call.orders:
                return value
            if id(value) not in views:
                views[id(value)] = value.view_as(value)
                self._follow(call, slot, views[id(value)], output=False)
            return views[id(value)]

        return (
            tuple(own(f".0.{index}", value) for index, value in enumerate(args)),
            {key: own(f".1.{key}", value) for key, value in kwargs.items()},
        )

    def _follow(self, call: _Call, slot: str, tensor: Tensor, *, output: bool) -> None:
        if not tensor.requires_grad or tensor.is_leaf or (output, slot) not in call.orders:
            return
        view = call.layout.view_of(tensor)
        if view is not None and not call.layout.is_shared(tensor, view):
            write = partial(self._write, call, slot, view, output=output, gradient=True)
            tensor.register_hook(partial(guarded, write))

    @staticmethod
    def _write(call: _Call, slot: str, view: View, tensor: Tensor | None, *, output: bool, gradient: bool) -> None:
        if tensor is None or call.layout.view_of(tensor) is None:
            return
        rows, values = call.layout.sketch(local_part(tensor), view, with_padding=gradient)
        scale = training.gradients.scale.factor if gradient else 1.0
        port = {
            "output": output,
            "gradient": gradient,
            "slot": f"{slot}:{view.axes}",
            "order": call.orders[output, slot],
            "argument": "" if output else _argument_name(call.module, slot),
        }
        scaled = [[value / scale for value in row] for row in values]
        trace.write("study", what="activation", **call.fields, **port, rows=rows, values=scaled)
