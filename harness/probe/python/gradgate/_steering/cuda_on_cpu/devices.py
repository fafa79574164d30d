"""The current device, the default device, and devices and generators that are made from a GPU's name or number."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
import torch.utils._device

from gradgate._steering.cuda_on_cpu.replace import (
    constant,
    gpu_argument,
    names_gpu,
    replaced,
    stand_in,
    with_arguments,
)

_chosen: list[int] = []


class _Scope(contextlib.nullcontext):  # type: ignore[type-arg]
    """For `torch.cuda.device`, which libraries derive from."""

    def __init__(self, device: Any = None) -> None:
        super().__init__()
        self.idx = _index(device)


def _current() -> int:
    return _chosen[-1] if _chosen else 0


def _index(device: Any) -> int:
    index = torch.device(device).index if isinstance(device, (str, torch.device)) else device
    return int(index) if isinstance(index, int) else _current()


def _choose(device: Any) -> None:
    _chosen[:] = [_index(device)]


def _change_first_argument(kind: type, change: Callable[[Any], Any]) -> None:
    """Changes what a type that is written in C is made from.

    A class in its place would fail the `type(x) is torch.device` of TorchScript, torch.compile and pickle. So the type
    is given a `__new__`, and the `tp_new` slot that calls one, just as a class statement would have done.
    """

    def slot(of: type) -> ctypes.c_void_p:
        return ctypes.c_void_p.from_address(id(of) + object.__basicsize__ + 37 * ctypes.sizeof(ctypes.c_void_p))

    make = ctypes.PYFUNCTYPE(*[ctypes.py_object] * 4)(slot(kind).value or 0)

    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = change(kwargs["device"])
        return make(cls, (change(args[0]), *args[1:]) if len(args) == 1 else args, kwargs)

    gc.get_referents(vars(kind))[0]["__new__"] = staticmethod(new)
    slot(kind).value = slot(type("Written", (), {"__new__": new})).value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _named(device: Any) -> Any:
    """A number means a GPU only to a torch that was built for one."""
    return f"cuda:{int(device)}" if isinstance(device, int) and names_gpu(device) else device


def _generator_device(device: Any) -> Any:
    if not names_gpu(device):
        return device
    replaced("torch.Generator")
    return "cpu"


def install(_: ModuleType) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # For the libraries that ask the driver themselves.
    cuda: Any = torch.cuda
    accelerator = getattr(torch, "accelerator", None)
    stand_in(cuda, "init", constant(None))
    stand_in(cuda, "set_device", _choose)
    stand_in(cuda, "current_device", _current)
    cuda.device, cuda.device_of = (type(name, (_Scope,), {}) for name in ("device", "device_of"))
    for spelling in ("index", "idx"):
        stand_in(accelerator, f"set_device_{spelling}", _choose)
        stand_in(accelerator, f"current_device_{spelling}", _current)
    stand_in(accelerator, "device_index", _Scope)

    # `with torch.device(…)` and `set_default_device` both make one of these.
    context: Any = torch.utils._device.DeviceContext
    context.__init__ = with_arguments(context.__init__, "the default device", gpu_argument("device"))
    _change_first_argument(torch.device, _named)
    _change_first_argument(torch.Generator, _generator_device)
