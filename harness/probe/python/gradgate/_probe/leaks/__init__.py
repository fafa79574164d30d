"""Asks of a training's own first pass what its positions see, by further backward passes that leave nothing behind."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from gradgate._probe import generators
from gradgate._probe.events import Call, Listener
from gradgate._probe.hooks import Watch, unwatched
from gradgate._probe.leaks.graph import HiddenError
from gradgate._probe.leaks.reach import examine
from gradgate._probe.models import positional_names
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._trace import trace

_MOST_STEPS = 4  # Layers that start at zero, as LoRA's do, pass nothing on in the first ones.
_SHARDING = r"torch\.distributed\.(_composable\.)?fsdp|deepspeed"
_REPEATABLE_HOOKS = ("_checkpoint_hook", "_recomputation_hook", "save_on_cpu")

_hindrances: set[str] = set()  # What may count on there being one backward pass.


def on_saved_tensor_hooks(hooks: object) -> Watch:
    if type(hooks).__name__ not in _REPEATABLE_HOOKS:
        _hindrances.add("saved_tensors_hooks")
    yield None


def on_selective_checkpoint(*_: Any, **__: Any) -> Watch:
    _hindrances.add("create_selective_checkpoint_contexts")
    yield None


def on_hook(tensor: Tensor, *_: Any, **__: Any) -> Watch:
    if not tensor.is_leaf:
        _hindrances.add("Tensor.register_hook")
    yield None


class _NoCollectives(TorchDispatchMode):
    """A recomputation may call one, for which the other ranks would not come."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if "c10d" in func.namespace:
            raise HiddenError(func.name())
        return func(*args, **kwargs or {})


def _named_inputs(call: Call) -> dict[str, Tensor]:
    """Those with two axes."""
    names = positional_names(call.module)
    given = dict(zip(names + [f"#{number}" for number in range(len(call.args))], call.args)) | call.kwargs
    for value in list(given.values()):
        given |= dict(value) if isinstance(value, Mapping) else {}
    return {str(name): value for name, value in given.items() if type(value) is Tensor and value.ndim == 2}


def _sharding(modules: list[nn.Module]) -> str:
    """Its hooks gather and free the weights once for each backward pass."""
    kinds = {kind for module in modules for kind in type(module).__mro__}
    return min((kind.__name__ for kind in kinds if re.match(_SHARDING, kind.__module__)), default="")


@contextmanager
def _leaving_no_trace(modules: list[nn.Module]) -> Iterator[None]:
    """A recomputation draws, and counts in buffers."""
    buffers = [buffer.data for module in modules for buffer in module._buffers.values() if type(buffer) is Tensor]
    before = [(buffer, buffer.clone()) for buffer in buffers if buffer.layout == torch.strided and not buffer.is_meta]
    host_states = generators.host_states()
    alone = _NoCollectives() if trace.world_size > 1 else nullcontext()  # type: ignore[no-untyped-call]
    try:
        with unwatched(), generators.torch_kept(), alone:
            yield
    finally:
        generators.restore_host(host_states)
        for buffer, old in before:
            if not torch.equal(buffer, old):
                buffer.copy_(old)


class Leaks(Listener):
    @staticmethod
    def is_wanted() -> bool:
        own = settings()
        measures = own.nudge or own.shake or own.lock_step or own.last_step or own.chosen_rows or own.full_precision
        return own.leaks and not measures

    def __init__(self) -> None:
        self._inputs: list[dict[str, Tensor]] = []
        self._called: list[nn.Module] = []
        self._tries_left = _MOST_STEPS
        self._tried_step = 0

    @property
    def _is_due(self) -> bool:
        return self._tries_left > 0 and self._tried_step != training.current

    def before_forward(self, call: Call) -> None:
        if call.trains and self._is_due:
            self._inputs.append(_named_inputs(call))
            self._called.append(call.module)

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        inputs, called, self._inputs, self._called = self._inputs, self._called, [], []
        if not self._is_due:
            return
        self._tries_left, self._tried_step = self._tries_left - 1, training.current
        roots = [model for _, model in training.inventory.models] + called
        modules = list({id(module): module for root in roots for module in root.modules()}.values())
        vocabularies = {module.num_embeddings for module in modules if isinstance(module, nn.Embedding)}
        takes_integers = any(not each.is_floating_point() for named in inputs for each in named.values())
        if not (vocabularies or takes_integers):
            return
        try:
            # XLA would compile new graphs for every question.
            compiles = "torch_xla" if any(output.device.type == "xla" for output in outputs) else ""
            if hindrance := compiles or _sharding(modules) or min(_hindrances, default=""):
                raise HiddenError(hindrance)
            with _leaving_no_trace(modules):
                sight = examine(outputs, inputs, vocabularies)
        except Exception as error:  # The training's own backward pass still has all that it had.
            if vocabularies and (takes_integers or not any(inputs)):
                trace.fact("leaks_hidden_by", str(error) if isinstance(error, HiddenError) else type(error).__name__)
            return
        if sight is None or sight.mixes:
            self._tries_left = 0
        if sight is not None:
            trace.fact("leak_positions", sight.positions)
            trace.fact("leak", sight.leak and {"step": training.current, **sight.leak._asdict()})
