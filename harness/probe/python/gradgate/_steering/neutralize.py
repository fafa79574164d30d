"""Turns dropout off, and has batch norm use its running statistics."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules.batchnorm import _BatchNorm

from gradgate._probe.events import Call, Listener
from gradgate._probe.hooks import Watch, watch_builtin
from gradgate._probe.noise import DROPOUT_FUNCTIONS, dropout_rates
from gradgate._probe.training import training
from gradgate._probe.weights import Weight
from gradgate._settings import settings


def _dropout(input: object, p: float, train: bool) -> Watch:
    yield (input, p, False), {}


def _attention(*args: Any, **kwargs: Any) -> Watch:
    yield ((*args[:4], 0.0, *args[5:]), kwargs) if len(args) > 4 else (args, {**kwargs, "dropout_p": 0.0})


class Neutralize(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return settings().neutralize

    def __init__(self) -> None:
        self._dropouts: list[Module] = []
        self._norms: list[Module] = []
        for name in DROPOUT_FUNCTIONS:
            watch_builtin(torch._VF, name, _dropout)
        watch_builtin(torch.nn.functional, "scaled_dot_product_attention", _attention)

    def adopt(self, weights: dict[str, Weight]) -> None:
        modules = [module for _, module in training.inventory.modules()]
        self._dropouts = [module for module in modules if dropout_rates(module)]
        self._norms = [module for module in modules if isinstance(module, _BatchNorm)]

    def before_forward(self, call: Call) -> None:
        if not call.trains:
            return
        for module in self._dropouts:
            for rate in dropout_rates(module):
                setattr(module, rate, 0.0)
        for module in self._norms:
            module.training = False
