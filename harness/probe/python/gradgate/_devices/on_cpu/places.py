"""Knows which tensors would be on the host. Every other one counts as on a GPU.

A mark on its storage says that a tensor is on the host. It comes from a factory or a move, and passes on through the
operators of the training loop. Where it is lost, a move to the GPU does not copy and NCCL refuses nothing.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradgate._devices.on_cpu.replace import KERNEL_LIBRARIES, Function
from gradgate._probe.batches import leaves
from gradgate._probe.events import Fetch, Listener
from gradgate._probe.hooks import Watch
from gradgate._probe.modes import function_modes_off, function_switch
from gradgate._source import frames

# Every tensor's `device` equals this. Only the host is this very object, or the word as a script spells it out.
HOST = torch.device("cpu")
_HOST_WORD = sys.intern("cpu")
_MARK = "_gradgate_on_host"
_PLAIN = (Tensor, torch.nn.Parameter)
_DEVICE: Any = vars(Tensor.__mro__[1])["device"]
_MOVES = {"to", "cpu", "cuda", "xpu", "type", "type_as"}  # Their own stand-ins place the result.


def names_host(device: object) -> bool:
    return device is HOST or device is _HOST_WORD


def storage(tensor: object) -> object | None:
    if type(tensor) in _PLAIN and isinstance(tensor, Tensor):
        with torch._C.DisableTorchFunction(), suppress(RuntimeError):  # A sparse or batched tensor has none.
            return tensor.untyped_storage() if tensor.is_cpu else None
    return None


def is_on_host(tensor: object) -> bool:
    return getattr(storage(tensor), _MARK, False)


def place(tensor: object, *, on_host: bool) -> None:
    if (held := storage(tensor)) is not None:
        setattr(held, _MARK, on_host)


def is_called_blindly() -> bool:
    """By code that sees no GPU. It calls that the CPU, and leaves a tensor where it is instead of moving it."""
    module = next((str(frame.f_globals.get("__name__")) for frame in frames()), "")
    if module.startswith("torch."):
        return module.startswith("torch.distributed.") and module != "torch.distributed.distributed_c10d"
    return module.partition(".")[0] in KERNEL_LIBRARIES


def tensors_in(values: Iterable[object]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)) and not isinstance(value, torch.Size):
            found += tensors_in(value)
    return found


class _FollowHost(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        return result if torch.compiler.is_compiling() else _followed(func, args, kwargs, result)


def _followed(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
    if not isinstance(result, (Tensor, tuple, list, torch.device)) or kwargs.get("device") is not None:
        return result
    operands = tensors_in((*args, *kwargs.values()))
    if not (operands and all(map(is_on_host, operands))) or getattr(function, "__name__", "") in _MOVES:
        return result
    if is_called_blindly():
        for operand in operands:
            place(operand, on_host=False)
    elif getattr(function, "__self__", None) is _DEVICE:
        return HOST
    else:
        for tensor in tensors_in([result]):
            place(tensor, on_host=True)
    return result


_switch = function_switch(_FollowHost())
_pauses: list[None] = []


def follow() -> None:
    """Torch keeps its modes by thread."""
    if threading.current_thread() is threading.main_thread():
        _switch.turn(not _pauses)


@contextmanager
def _paused() -> Iterator[None]:
    pauses = _pauses if threading.current_thread() is threading.main_thread() else []
    pauses.append(None)
    follow()
    try:
        yield
    finally:
        pauses.pop()
        follow()


def on_forward(*_: Any, **__: Any) -> Watch:
    """A model works on its GPU, and a mode would slow it and keep it from torch's fast paths."""
    with _paused():
        yield None


def unseen_by_compiler(prepare: Function, _: str) -> Function:
    """It would trace the probe's modes, and the stand-ins that those call."""

    def paused(compiled: Any) -> Any:
        if not inspect.isfunction(compiled):  # A module, whose `forward` comes through here too.
            return compiled

        def call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return compiled(*args, **kwargs)
            with _paused(), function_modes_off():
                return compiled(*args, **kwargs)

        sys.modules["torch._dynamo.eval_frame"].skip_code(call.__code__)
        return wraps(compiled)(call)

    return wraps(prepare)(lambda *args, **kwargs: paused(prepare(*args, **kwargs)))


class _Latest:
    was_on_host = False


def loading(advance: Function, _: str) -> Function:
    @wraps(advance)
    def load(iterator: Any) -> Any:
        batch = advance(iterator)
        found = [tensor for _, tensor in leaves(batch)]
        for tensor in found if iterator._num_workers else ():  # A worker has no GPU.
            place(tensor, on_host=True)
        _Latest.was_on_host = bool(found) and all(map(is_on_host, found))
        return batch

    return load


class PinnedBatches(Listener):
    """A pin's batch is where the loader's own was."""

    def after_fetch(self, fetch: Fetch) -> None:
        if _Latest.was_on_host and fetch.source.reading is not None and not fetch.source.wraps:
            for _, tensor in leaves(fetch.batch):
                place(tensor, on_host=True)
