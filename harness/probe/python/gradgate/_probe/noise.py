"""Dropout and batch norm, which make a training depend on its layout without any bug."""

from __future__ import annotations

import os
import re
import sys

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from gradgate._probe.events import Listener
from gradgate._probe.hooks import Watch, watch_builtin
from gradgate._probe.training import training
from gradgate._probe.weights import Weight
from gradgate._trace import trace

# Attention kernels, recurrent layers and stochastic depth take their rate from an attribute such as these.
_RATE = re.compile(r"(^|_)(dropout|dropout_(p|prob|rate)|pdrop|drop_prob)$")
DROPOUT_FUNCTIONS = [
    f"{kind}dropout{end}" for kind in ("", "feature_", "alpha_", "feature_alpha_") for end in ("", "_")
]

_calls: set[str] = set()  # The lines that called a dropout function themselves.


def dropout_rates(module: Module) -> list[str]:
    if isinstance(module, _DropoutNd):
        return ["p"] if module.p > 0 else []
    return [name for name, value in vars(module).items() if type(value) is float and value > 0 and _RATE.search(name)]


def _dropout(input: object, p: float, train: bool) -> Watch:
    if train and p > 0:
        frame = sys._getframe()
        while frame.f_back is not None and frame.f_globals.get("__name__") != "torch.nn.functional":
            frame = frame.f_back
        caller = frame.f_back
        if caller is not None and not caller.f_globals.get("__name__", "").startswith("torch."):
            _calls.add(f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}")
    yield None


class Noise(Listener):
    @staticmethod
    def install() -> None:
        for name in DROPOUT_FUNCTIONS:
            watch_builtin(torch._VF, name, _dropout)

    def __init__(self) -> None:
        self._dropouts: list[tuple[str, Module]] = []
        self._norms: list[tuple[str, _BatchNorm]] = []
        self._active: dict[str, set[str]] = {"dropout": set(), "batch_norm": set()}

    def adopt(self, weights: dict[str, Weight]) -> None:
        named = list(training.inventory.modules())
        self._dropouts = [(name, module) for name, module in named if dropout_rates(module)]
        self._norms = [(name, module) for name, module in named if isinstance(module, _BatchNorm)]

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        self._active["dropout"].update(_calls, (name for name, m in self._dropouts if m.training and dropout_rates(m)))
        # Without running statistics, batch norm uses the batch's own in either mode.
        self._active["batch_norm"].update(name for name, m in self._norms if m.training or m.running_mean is None)
        for fact, places in self._active.items():
            if places:
                trace.fact(fact, sorted(places))
