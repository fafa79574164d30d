"""Turns one of torch's modes on and off at any time, under those that the script enters and leaves meanwhile."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._device import DeviceContext

_C: Any = torch._C


class _Switch:
    def __init__(self, mode: object, length: Callable[[], int], pop: Callable[[], Any], push: Any) -> None:
        self._mode, self._length, self._pop, self._push = mode, length, pop, push
        self._is_on = self._is_suspended = False

    def turn(self, on: bool) -> None:
        """A mode is off the stack while it handles a call. It then stays on, and the next `turn` takes it off."""
        self._is_suspended = False
        if on == self._is_on:
            return
        modes = [self._pop() for _ in range(self._length())][::-1]
        if on:  # The mode of `set_default_device` must stay at the bottom.
            modes.insert(int(bool(modes) and isinstance(modes[0], DeviceContext)), self._mode)
        elif self._mode in modes:
            modes.remove(self._mode)
        else:
            on = True
        self._is_on = on
        for mode in modes:
            self._push(mode)

    def suspend(self) -> None:
        if self._is_on:
            self.turn(False)
            self._is_suspended = True

    def resume(self) -> None:
        """Unless it has been turned meanwhile."""
        if self._is_suspended:
            self.turn(True)


_of_functions: weakref.WeakSet[_Switch] = weakref.WeakSet()


def function_switch(mode: object) -> _Switch:
    made = _Switch(mode, _C._len_torch_function_stack, _C._pop_torch_function_stack, _C._push_on_torch_function_stack)
    _of_functions.add(made)
    return made


@contextmanager
def function_modes_off() -> Iterator[None]:
    """Only the probe's own."""
    stack = [_C._get_function_stack_at(index) for index in range(_C._len_torch_function_stack())]
    switches = [switch for mode in stack for switch in _of_functions if switch._mode is mode]
    for switch in switches:
        switch.suspend()
    try:
        yield
    finally:
        for switch in reversed(switches):
            switch.resume()


def dispatch_switch(mode: object) -> _Switch:
    pop = partial(_C._pop_torch_dispatch_stack, None)
    return _Switch(mode, _C._len_torch_dispatch_stack, pop, _C._push_on_torch_dispatch_stack)


def is_being_compiled() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
