"""Gives each row of a batch random numbers of its own, which are the same in any layout.

These are the loop's draws between a batch's source and the model, such as a diffusion's noise and times. With them
pinned, what the loop computes from them need not be replaced, and so stays under test.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gradgate._probe import generators
from gradgate._probe.hooks import guarded, is_probing
from gradgate._probe.loaders import is_fetching
from gradgate._probe.modes import dispatch_switch, is_being_compiled
from gradgate._probe.training import training
from gradgate._steering.pins.fixed_draws import DISTRIBUTIONS, drawing_name, named_arguments


class RowDraws(TorchDispatchMode):
    """Any other draw is let through, and shows by the generator that it moves."""

    supports_higher_order_operators = True

    def __init__(self, next_rows: Callable[[], list[str]]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.switch = dispatch_switch(self)
        self.has_drawn = False
        self._next_rows = next_rows
        self._draws: list[tuple[str, list[str]]] = []  # Since the last pass: each one's kind, and its rows.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def take(self, rows: list[str]) -> list[str] | None:
        """The kinds of the draws for a pass with these rows. Nothing if one was made for other rows."""
        draws, self._draws = self._draws, []
        return [kind for kind, _ in draws] if all(drawn_for == rows for _, drawn_for in draws) else None

    def __torch_dispatch__(self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, drawing_name(func)
        if name not in DISTRIBUTIONS or name == "randperm" or is_fetching() or is_probing() or is_being_compiled():
            return func(*args, **kwargs)
        before = generators.torch_states()
        result = func(*args, **kwargs)
        if guarded(self._overwrite, name, named_arguments(func, args, kwargs), result):
            generators.restore_torch(before)
        return result

    def _overwrite(self, name: str, given: dict[str, Any], result: Tensor) -> bool:
        rows = self._next_rows()
        picks_rows = given.get("high", given.get("to")) == len(rows) > 1
        is_plain = type(result) is Tensor and given.get("generator") is None and not result.is_complex()
        if not rows or not is_plain or result.shape[:1] != (len(rows),) or picks_rows:
            return False
        generator, numbers = torch.Generator("cpu"), []
        for row in rows:
            generator.manual_seed(zlib.crc32(f"{training.done} {len(self._draws)} {row}".encode()))
            numbers.append(torch.rand(result.shape[1:], generator=generator, dtype=torch.float64, device="cpu"))
        result.copy_(DISTRIBUTIONS[name](torch.stack(numbers).clamp(1e-4, 1 - 1e-4).to(result.device), given))
        self._draws.append((f"{name} {tuple(result.shape[1:])}", rows))
        self.has_drawn = True
        return True
