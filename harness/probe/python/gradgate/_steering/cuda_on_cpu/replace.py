"""The ways in which a call is replaced. Each tells the gate when it is first used."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from gradgate import _device_facts

Function = Callable[..., Any]

CPU = torch.device("cpu")


def caller() -> str:
    """The package that called into the probe."""
    return next(map(_device_facts.package_of, _device_facts.callers()), "")


def replaced(call: str) -> None:
    if not torch.compiler.is_compiling():
        _device_facts.note("replaced", call)


def names_gpu(device: object) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    if isinstance(device, torch.device):
        return device.type == "cuda"
    return isinstance(device, int) and not isinstance(device, bool) and device >= 0


def on_cpu(device: Any) -> Any:
    """The CPU in place of a GPU, as a string if that was one."""
    if not names_gpu(device):
        return device
    return "cpu" if isinstance(device, str) else CPU


def rebind(module: Any, name: str, replacement: object) -> None:
    """Also in the module that defines it: `torch.cuda.empty_cache` is `torch.cuda.memory.empty_cache`."""
    original = getattr(module, name)
    home = sys.modules.get(getattr(original, "__module__", None) or "")
    for owner in (module, home):
        if getattr(owner, name, None) is original:
            setattr(owner, name, replacement)


def stand_in(module: Any, name: str, function: Function) -> None:
    """Has `function` answer for one of the module's, if this version of torch has that."""
    if not hasattr(module, name):
        return
    label = f"{module.__name__}.{name}"

    @wraps(getattr(module, name), updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and not _device_facts.is_known("replaced", label) and caller() != "torch":
            replaced(label)
        return function(*args, **kwargs)

    rebind(module, name, call)


def constant(value: object) -> Function:
    return lambda *_, **__: value


def with_arguments(original: Function, label: str, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Function:
    """`change` is given the call's arguments by name, and returns those that it must have instead."""
    signature = inspect.signature(original)

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:  # The call itself is wrong, and is about to say so.
            bound = None
        if bound is None or not (changed := change(bound.arguments)):
            return original(*args, **kwargs)
        replaced(label)
        bound.arguments.update(changed)
        return original(*bound.args, **bound.kwargs)

    return call


def gpu_argument(name: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """The change that sends one argument to the CPU."""
    return lambda given: {name: on_cpu(given[name])} if names_gpu(given.get(name)) else {}
