"""Lines of a training loop that change an update and run no operator, so that no value leads to them.

None is a fault by itself: the gate names one only for a difference that it explains, and if the reference has none.
"""

from __future__ import annotations

import weakref
from typing import Any

from torch import Tensor

from gradgate._probe.events import Call, Listener
from gradgate._probe.hooks import Watch
from gradgate._probe.models import unwrapped
from gradgate._probe.training import training
from gradgate._probe.weights import local_part
from gradgate._settings import settings
from gradgate._source import Place, frames, place_among, site_record
from gradgate._trace import trace

_wrappers: weakref.WeakSet[Any] = weakref.WeakSet()


def _here() -> Place | None:
    return place_among(frames())


def _note(slip: str, place: Place | None) -> None:
    known = trace.known("slips") or {}
    if place is not None and slip not in known:
        trace.fact("slips", {**known, slip: site_record(place)})


def _has_gradients() -> bool:
    gradients = (weight.tensor.grad for weight in training.inventory.weights.values())
    return any(gradient is not None and local_part(gradient).any() for gradient in gradients)


def on_new_wrapper(wrapper: Any, *_: Any, init_sync: bool = True, **__: Any) -> Watch:
    yield None
    if trace.world_size > 1:  # One rank has nothing to reduce.
        _wrappers.add(wrapper)
        _note("unshared", None if init_sync else _here())


def on_set(wrapper: Any, name: str, value: Any) -> Watch:
    """`no_sync` sets this flag, as a script may by hand."""
    if name == "require_backward_grad_sync" and not value and (slips := training.feature(Slips)) is not None:
        slips.no_sync = _here()
    yield None


def on_zero_grad(*_: Any, **__: Any) -> Watch:
    if (slips := training.feature(Slips)) is not None:
        slips.zero_grad = _here()
        if slips.awaits_update:
            _note("cleared", slips.zero_grad)
    yield None


def on_all_reduce(tensor: Tensor, *_: Any, **__: Any) -> Watch:
    """A loop that reduces its gradients by itself is meant to go without DDP's reduction."""
    if (slips := training.feature(Slips)) is not None and slips.unsynced and slips.awaits_update:
        sizes = (weight.tensor.numel() for weight in training.inventory.weights.values())
        slips.unsynced = None if tensor.numel() >= max(sizes, default=0) else slips.unsynced
    yield None


def on_scheduler_step(scheduler: Any, *_: Any, **__: Any) -> Watch:
    if training.has_begun and not training.is_done and (slips := training.feature(Slips)) is not None:
        if id(scheduler) in slips.stepped:
            _note("scheduler", _here())
        slips.stepped.add(id(scheduler))
    yield None


class Slips(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return not settings().only_measures

    def __init__(self) -> None:
        self.awaits_update = False
        self.no_sync: Place | None = None  # The latest calls.
        self.zero_grad: Place | None = None
        self.stepped: set[int] = set()  # The schedulers, since the last update.
        self.unsynced: Place | None = None

    def before_forward(self, call: Call) -> None:
        inner = unwrapped(call.module)
        wrapper = next((each for each in _wrappers if unwrapped(each) is inner), None) if call.trains else None
        if wrapper is None:
            return
        is_inside = wrapper in call.module.modules() or getattr(wrapper, "_active_ddp_module", None) is wrapper
        if not is_inside:
            self.unsynced = _here()
        else:
            self.unsynced = None if wrapper.require_backward_grad_sync else self.no_sync

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        if training.done == 1 and not self.awaits_update and _has_gradients():
            _note("kept", self.zero_grad or _here())
        self.awaits_update = True

    def before_update(self, step: int, optimizer: Any) -> None:
        _note("unsynced", self.unsynced)
        self.awaits_update, self.zero_grad = False, None
        self.stepped.clear()
