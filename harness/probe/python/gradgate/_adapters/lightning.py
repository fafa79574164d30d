"""Lightning, which calls the model through a wrapper under DDP and calls `training_step` itself on one device."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from gradgate._adapters.pytorch import PASS
from gradgate._probe.hooks import Watch, watch
from gradgate._probe.training import training


def _training_step(strategy: Any, *args: Any, **kwargs: Any) -> Watch:
    call = training.before_forward(strategy.lightning_module, args, kwargs)
    training.after_forward(call, (yield (strategy, *call.args), call.kwargs))


def install(strategies: ModuleType) -> None:
    watch(strategies.Strategy, "training_step", _training_step, PASS)
