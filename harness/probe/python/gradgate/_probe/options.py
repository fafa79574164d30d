"""Records each optimizer's kind and options for the weights that it updates, and the rates that lie ahead."""

from __future__ import annotations

import re
import sys
import weakref
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from gradgate._imports import is_installed
from gradgate._probe.events import Listener
from gradgate._probe.facts import innermost
from gradgate._probe.hooks import Watch
from gradgate._probe.optimizers import Group
from gradgate._probe.schedules import Schedules
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._source import Place, frames, place_among, site_record, with_callers
from gradgate._trace import Record, number, trace

# These say how an update is computed, and not what it is.
_IMPLEMENTATION = ("foreach", "fused", "capturable", "differentiable")
_DECORATION = re.compile(r"^_*(deepspeed|fused|cpu|paged|hybrid|distributed)*|(8bit|32bit)$")
_DECOUPLED = "decoupled_weight_decay"

_made_at: weakref.WeakKeyDictionary[Any, Place | None] = weakref.WeakKeyDictionary()


def on_new_optimizer(optimizer: Any, *_: Any, **__: Any) -> Watch:
    _made_at[optimizer] = place_among(frame for frame in frames() if frame.f_locals.get("self") is not optimizer)
    yield None


def _kind(optimizer: Any) -> str:
    """The name of torch's optimizer that it is another form of. A script's own class may do anything, and has none."""
    known = {name.lower(): name for name, kind in vars(torch.optim).items() if isinstance(kind, type)}
    own = type(optimizer)
    if not is_installed(getattr(sys.modules.get(own.__module__), "__file__", None) or ""):
        return ""
    return known.get(_DECORATION.sub("", own.__name__.lower()), "").removesuffix("Optimizer")


def _options(optimizer: Any, group: Group, kind: str) -> dict[str, float]:
    """Those that it has defaults for. A framework keeps notes of its own in a group too."""
    found: dict[str, float] = {}
    for key, default in {"lr": None, **getattr(optimizer, "defaults", {})}.items():
        value = group.get(key, default)
        several = isinstance(value, (list, tuple))
        for index, item in enumerate(value if several else [value]):
            if isinstance(item, Real) or (isinstance(item, Tensor) and item.numel() == 1):
                found[f"{key}[{index}]" if several else key] = float(item)
    if kind.startswith("Adam") and kind != "Adamax":
        is_decoupled = getattr(optimizer, "adam_w_mode", kind == "AdamW" or found.get(_DECOUPLED, False))
        found = {"amsgrad": 0, "maximize": 0, "bias_correction": 1, **found, _DECOUPLED: float(is_decoupled)}
    if not found.get("weight_decay"):
        found.pop(_DECOUPLED, None)
    return {key: value for key, value in found.items() if key not in _IMPLEMENTATION}


def _described(optimizer: Any, group: Group, tensors: list[Tensor]) -> Record:
    inner, held = innermost(optimizer), set(map(id, tensors))
    kind, weights = _kind(inner), training.inventory.weights
    sites = [site_record(place) for place in with_callers(_made_at.get(inner))]
    return {
        "optimizer": type(inner).__name__,
        "kind": "Adam" if kind == "AdamW" else kind,
        "options": {key: number(value) for key, value in _options(inner, group, kind).items()},
        "tensors": [name for name, w in weights.items() if id(w.tensor) in held and w.tensor.requires_grad],
        "source": next(iter(sites), None),
        "callers": sites[1:],
    }


class Options(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return not settings().only_measures

    def __init__(self) -> None:
        self._known: weakref.WeakSet[Any] = weakref.WeakSet()
        self._groups: list[tuple[Group, Record]] = []
        self._taken: dict[int, dict[int, float]] = {}  # By group and step.
        self._schedules = Schedules()

    def before_update(self, step: int, optimizer: Any) -> None:
        if settings().first_step > 1:  # What a checkpoint gives back is judged by the steps that follow.
            return
        if optimizer not in self._known:
            self._known.add(optimizer)
            for member, group, tensors in training.optimizers.groups_of(optimizer):
                self._groups += [(group, _described(member, group, tensors))] if tensors else []
            trace.fact("options", [record for _, record in self._groups])
        for group in optimizer.param_groups:  # A wrapper's inner groups may lag.
            if isinstance(rate := group.get("lr"), (Real, Tensor)):
                self._taken.setdefault(id(group), {})[step] = float(rate)
        self._schedules.before_update(step, [group for group, _ in self._groups])

    def end(self) -> None:
        if self._groups and settings().first_step == 1:
            ahead = self._schedules.read([group for group, _ in self._groups])
            taken = [{"taken": list(self._taken.get(id(group), {}).items())} for group, _ in self._groups]
            trace.fact("options", [record | a | b for (_, record), a, b in zip(self._groups, ahead, taken)])
