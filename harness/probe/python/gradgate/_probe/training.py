"""Turns what the adapters see (forward, backward, update) into steps, and tells the features of each.

A step is over once every optimizer has made its update, or else when one of them is about to make a second.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import Module

from gradgate import _patches, _session, _starts
from gradgate._peers import peers
from gradgate._probe import facts
from gradgate._probe.events import Call, Fetch, Listener, Reading, Source
from gradgate._probe.gradients import Gradients
from gradgate._probe.hooks import Watch, guarded
from gradgate._probe.models import Inventory, named_weights
from gradgate._probe.optimizers import Optimizers
from gradgate._probe.rebuilds import Rebuilds
from gradgate._probe.steps import Step, StepWriter
from gradgate._probe.weights import Weight, scalar_of, tensor_records
from gradgate._settings import settings, start_at
from gradgate._trace import launched_as, trace

Feature = TypeVar("Feature", bound=Listener)

_MOST_SKIPPED = 32  # Enough for a scaler to halve the largest scale in use down to 1.
_making_listeners = threading.Lock()


class Training:
    def __init__(self) -> None:
        self.inventory = Inventory()
        self.optimizers = Optimizers()
        self.gradients = Gradients(self.inventory)
        self.rebuilds = Rebuilds(self.optimizers)
        self.has_begun = False
        self.done = 0  # The last step that is over.
        self.current = 0  # The step whose forward pass ran last.
        self.steps_to_wait = 0
        self._writer = StepWriter()
        self._step: Step | None = None
        self._skipped: set[int] = set()
        self._with_gradients: set[int] = set()  # After the latest backward pass.

    @cached_property
    def _listeners(self) -> list[Listener]:
        with _making_listeners:  # A thread that loads batches may ask first.
            if "_listeners" not in vars(self):
                self._continue_after(self._steps_before())
                self._listeners = [kind() for kind in _patches.listeners() if kind.is_wanted()]
            return self._listeners

    @property
    def last_step(self) -> int:
        """The last that is gated, or 0. A step that the loss scaler skipped has shown nothing, and does not count."""
        steps = settings().steps
        return settings().last_step or (steps and steps + min(len(self._skipped), _MOST_SKIPPED))

    @property
    def is_done(self) -> bool:
        done = self._step.number if self._step is not None and self._step.complete else self.done
        return 0 < self.last_step <= done

    def feature(self, kind: type[Feature]) -> Feature | None:
        """For a feature's own hooks: its listener, if this run has one."""
        return next((listener for listener in self._listeners if isinstance(listener, kind)), None)

    def before_fetch(self) -> None:
        for listener in self._listeners:
            listener.before_fetch()

    def ends(self, source: Source) -> bool:
        return any(listener.ends(source) for listener in self._listeners)

    def before_collate(self, reading: Reading, items: list[Any]) -> None:
        for listener in self._listeners:
            listener.before_collate(reading, items)

    def after_fetch(self, fetch: Fetch) -> None:
        for listener in self._listeners:
            listener.after_fetch(fetch)

    def forward_pass(self, owner: object, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Watch:
        """Watches a method of `owner` that runs the module."""
        self._close_if_complete()
        if torch.is_grad_enabled():
            self._restart_if_rebuilt(module)
            self._stop_if_done(module)
            if not self.has_begun and self._is_ready(module):
                self._begin(module)
        call = Call(module, args, kwargs, trains=self.has_begun and torch.is_grad_enabled())
        if call.trains:
            self.current = self.done + 1
        for listener in self._listeners:
            listener.before_forward(call)
        result = None
        with suppress(Exception):  # A script may catch it and go on, as after running out of memory.
            result = yield (owner, *call.args), call.kwargs
        for listener in self._listeners:
            listener.after_forward(call, result)

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        self._close_if_complete()
        self._stop_if_done()
        if not self.has_begun:
            if self.steps_to_wait or not self.optimizers.held():
                return
            self._begin(None)
        self.current = self.done + 1
        self.rebuilds.before_backward()
        self.gradients.before_backward(outputs if is_loss else [])
        for listener in self._listeners:
            listener.before_backward(outputs, is_loss)

    def after_backward(self) -> None:
        if self.has_begun:  # On one rank too, so that a script that freezes weights this way is read alike in each run.
            self._with_gradients = {id(tensor) for tensor in self.optimizers.held() if tensor.grad is not None}
        for listener in self._listeners if self.has_begun else ():
            listener.after_backward()

    def before_update(self, optimizer: Any) -> None:
        if self.steps_to_wait == 1:
            _session.stop()
        self.steps_to_wait = max(self.steps_to_wait - 1, 0)
        if not self.has_begun:  # A step that only sets up the optimizer's state.
            return
        tensors = self.optimizers.tensors_of(optimizer)
        identities = {id(tensor) for tensor in tensors}
        if self._step is not None and any(known is optimizer for known in self._step.optimizers):
            self._close_step()
        self._stop_if_done()
        if weights := self.inventory.adopt(tensors):
            self._introduce(weights)
        if self._step is None:
            self._step = Step(self.done + 1)
            if (rate := scalar_of(self.optimizers.learning_rate(optimizer))) is not None:
                trace.scalar(self._step.number, "learning_rate", rate.item())
        step = self._step
        self.current = peers.step = step.number
        if 0 < settings().steps <= step.number or step.number == settings().stop_at_checkpoint:
            _session.follow_peers()
        step.gradients += self.gradients.take(identities - step.updated)
        step.updated |= identities | (self.inventory.tensors if self.inventory.is_indirect else set())
        are_dropped = {tensor.grad is None for tensor in tensors if id(tensor) in self._with_gradients}
        step.is_shared |= are_dropped == {True, False}  # A framework takes them all.
        step.optimizers.append(optimizer)
        step.losses += self.gradients.losses
        self.gradients.losses = []
        for listener in self._listeners:
            listener.before_update(step.number, optimizer)

    def after_update(self, *, skipped: bool = False) -> None:
        step = self._step
        if step is None:
            return
        step.norms += self.gradients.norms
        self.gradients.after_update()
        step.skipped |= skipped
        self._skipped.update([step.number] if skipped else [])
        known = self.inventory.tensors
        due = {id(t) for t in self.optimizers.held() if t.requires_grad and (id(t) in known or t.grad is not None)}
        step.complete = due <= step.updated
        # A weight that no optimizer here holds may be about to arrive from a master copy or from another rank.
        weights = self.inventory.weights.values()
        if step.complete and not step.is_shared and all(id(w.tensor) in due for w in weights if w.tensor.requires_grad):
            self._close_step()

    def start_over(self) -> None:
        """What the script did so far was no training."""
        self._end()
        trace.start_over()
        fresh = Training()
        fresh.optimizers, fresh.rebuilds = self.optimizers, Rebuilds(self.optimizers)
        self.__dict__ = vars(fresh)

    def _is_ready(self, module: Module) -> bool:
        if self.steps_to_wait:
            return False
        weights = [weight.tensor for weight in named_weights(module).values()]
        return bool(weights and not any(map(torch.nn.parameter.is_lazy, weights)) and self.optimizers.held())

    def _begin(self, called: Module | None) -> None:
        _session.join()
        _session.session.thread = threading.current_thread()
        _session.session.last_words = self._end
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            trace.fact("group_size", 1)
        facts.note_program()
        _patches.report()
        _patches.refuse_unfit_in_use()
        self.inventory.begin(self.optimizers.held(), called)
        trace.fact("ties", self.inventory.ties() or None)
        listeners = self._listeners
        self._continue_after(self._restored_step(self.inventory.weights))
        self.has_begun = True
        for listener in listeners:
            listener.begin(self.inventory, called)
        self._introduce(dict(self.inventory.weights))
        self._writer.start_clock()

    def _steps_before(self) -> int:
        """Those of earlier starts of this training, whether the gate or the command made this one."""
        start = trace.start or _starts.next_start(trace.folder, *launched_as() or (0, 1))
        return _starts.last_step_before(trace.folder, start) or settings().first_step - 1

    def _restored_step(self, weights: dict[str, Weight]) -> int:
        """A command that restarts after a failure goes back to its last checkpoint, which the weights tell."""
        if trace.start == 1 or (self.has_begun and not settings().stop_at_checkpoint):
            return self._steps_before()
        records = tensor_records("parameter", {name: weight.values() for name, weight in weights.items()})
        digests = {record["digest"] for record in records}
        return _starts.step_with(trace.folder, trace.rank, trace.start, digests) or self._steps_before()

    def _continue_after(self, step: int) -> None:
        self.done = self.current = step
        earlier = {*settings().skipped_steps, *_starts.skipped_before(trace.folder, trace.start)}
        self._skipped = {number for number in earlier if number <= step}
        if step != settings().first_step - 1:
            start_at(step + 1)

    def _restart_if_rebuilt(self, called: Module) -> None:
        if not self.has_begun or self._step is not None:
            return
        is_new = self.rebuilds.has_new_model(self.inventory, called)
        if is_new or (self._is_at_checkpoint() and self.rebuilds.has_new_state()):
            for listener in self._listeners:
                listener.before_restart(is_in_place=not is_new)
            trace.restart()
            self.inventory = Inventory()
            scale, self.gradients = self.gradients.scale, Gradients(self.inventory)
            self.gradients.scale = scale
            self._begin(called)

    def _is_at_checkpoint(self) -> bool:
        is_due = settings().first_step <= settings().stop_at_checkpoint == self.done
        return is_due and (not settings().stops_only_if_saved or any(each.has_saved() for each in self._listeners))

    def _introduce(self, weights: dict[str, Weight]) -> None:
        for listener in self._listeners:
            listener.adopt(weights)
        self._writer.parameters(0, weights)

    def _close_if_complete(self) -> None:
        if self._step is not None and self._step.complete:
            self._close_step()

    def _close_step(self) -> None:
        step, self._step = self._step, None
        if step is None:
            return
        self._writer.gradients(step)
        self._writer.parameters(step.number, self.inventory.weights)
        self._writer.facts(step, self.gradients.most_bytes)
        fields: dict[str, object] = {"skipped": True} if step.skipped else {}
        for listener in self._listeners:
            listener.after_step(step.number)
            fields.update(listener.step_fields())
        trace.write("step", step=step.number, **fields)
        self.done = step.number
        self.rebuilds.after_step()

    def _end(self) -> None:
        self._close_step()
        for listener in self._listeners:
            listener.end()

    def _stop_if_done(self, called: Module | None = None) -> None:
        """Stops only when the next step begins, so that the script logs, evaluates and saves the last one."""
        if self.steps_to_wait or not (0 < self.last_step <= self.done or self._is_at_checkpoint()):
            return
        if called is not None:
            for listener in self._listeners:
                listener.before_stop(called)
        self.steps_to_wait = max(listener.steps_to_wait() for listener in self._listeners)
        if not self.steps_to_wait:
            _session.stop()
        self._end()
        self._listeners, self.has_begun = [], False


training = Training()


def record(name: str, value: Any, step: int | None) -> None:
    def write() -> None:
        number = float(value.detach() if isinstance(value, Tensor) else value)
        trace.scalar(training.current if step is None else int(step), str(name), number)

    if not torch.compiler.is_compiling():
        guarded(write)
