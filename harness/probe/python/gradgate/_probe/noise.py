"""Dropout and batch norm, which make a training depend on its layout without any bug."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from gradgate._probe.hooks import Watch, watched
from gradgate._trace import trace

# Attention kernels, recurrent layers and stochastic depth take their rate from an attribute such as these.
_RATE = re.compile(r"(^|_)(dropout|dropout_(p|prob|rate)|pdrop|drop_prob)$")
_FUNCTIONS = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")

_calls: set[str] = set()  # The lines that called a dropout function themselves.


def neutralizing() -> bool:
    return os.environ.get("GRADGATE_NEUTRALIZE") == "1"


def _rates(module: Module) -> list[str]:
    if isinstance(module, _DropoutNd):
        return ["p"] if module.p > 0 else []
    return [name for name, value in vars(module).items() if type(value) is float and value > 0 and _RATE.search(name)]


def _dropout(input: object, p: float, train: bool) -> Watch:
    if train and p > 0:
        if neutralizing():
            yield (input, p, False), {}
            return
        frame = sys._getframe()
        while frame.f_back is not None and frame.f_globals.get("__name__") != "torch.nn.functional":
            frame = frame.f_back
        caller = frame.f_back
        if caller is not None and not caller.f_globals.get("__name__", "").startswith("torch."):
            _calls.add(f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}")
    yield None


def _attention(*args: Any, **kwargs: Any) -> Watch:
    yield ((*args[:4], 0.0, *args[5:]), kwargs) if len(args) > 4 else (args, {**kwargs, "dropout_p": 0.0})


def _replace_builtin(owner: Any, name: str, watcher: Any) -> None:
    replacement = watched(getattr(owner, name), watcher)
    torch.jit._builtins._register_builtin(replacement, f"aten::{name}")  # Or TorchScript would try to compile it.
    setattr(owner, name, replacement)


def install() -> None:
    for name in _FUNCTIONS:
        _replace_builtin(torch._VF, name, _dropout)
        _replace_builtin(torch._VF, name + "_", _dropout)


class Noise:
    """Reports both, or turns both off."""

    def __init__(self, modules: Iterable[tuple[str, Module]]) -> None:
        named = list(modules)
        self._dropouts = [(name, module) for name, module in named if _rates(module)]
        self._norms = [(name, module) for name, module in named if isinstance(module, _BatchNorm)]
        self._active: dict[str, set[str]] = {"dropout": set(), "batch_norm": set()}

    def before_forward(self) -> None:
        if not neutralizing():
            return
        if not hasattr(torch.nn.functional.scaled_dot_product_attention, "__wrapped__"):
            _replace_builtin(torch.nn.functional, "scaled_dot_product_attention", _attention)
        for _, module in self._dropouts:
            for rate in _rates(module):
                setattr(module, rate, 0.0)
        for _, module in self._norms:
            module.training = False

    def before_backward(self) -> None:
        self._active["dropout"].update(_calls, (name for name, m in self._dropouts if m.training and _rates(m)))
        # Without running statistics, batch norm uses the batch's own in either mode.
        self._active["batch_norm"].update(name for name, m in self._norms if m.training or m.running_mean is None)
        for fact, places in self._active.items():
            if places:
                trace.fact(fact, sorted(places))
