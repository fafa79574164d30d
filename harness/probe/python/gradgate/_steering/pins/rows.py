"""Gives a run the reference's rows: at their source where there is one, and else where the pass uses them."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from gradgate import _session
from gradgate._probe.batches import Rows
from gradgate._probe.events import Call, Fetch, Listener, Reading
from gradgate._probe.hooks import Watch
from gradgate._probe.models import has_weights, is_in_training_mode, unwrapped
from gradgate._probe.shards import is_later_stage, stages
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._source import users_line
from gradgate._steering.pins import items, recording
from gradgate._steering.pins.batch_function import BatchFunction
from gradgate._steering.pins.feed import Claim, Feed, asking_lines
from gradgate._steering.pins.groups import is_model_parallel
from gradgate._steering.pins.in_use import RowsInUse
from gradgate._steering.pins.lookups import Lookups
from gradgate._steering.pins.loop_draws import LoopDraws
from gradgate._steering.pins.outcome import is_asked_for, note_pinned, note_trouble
from gradgate._steering.pins.own_rows import OwnRows
from gradgate._steering.pins.recording import Role
from gradgate._steering.pins.rollouts import PinRollouts
from gradgate._steering.pins.stream import Stream
from gradgate._steering.pins.tables import Tables
from gradgate._trace import trace

_BATCHES_READ_AHEAD = 3


@dataclass
class _Pass:
    module: Module
    rows: int
    in_training_mode: bool
    line: str
    role: Role
    stage: int = 0
    stream: Stream | None = None  # The replayed passes of its role, and its position among them.
    position: int = 0
    is_replaced_in_use: bool = False
    draws: list[str] | None = None  # The loop's for its rows, if the pins reach all that went into them.
    had_backward: bool = False
    calls: list[tuple[list[str], list[Claim]]] = field(default_factory=list)  # Each with the rows that it was given.


def _name_of(module: Module) -> str:
    module = unwrapped(module)
    return next((name for name, part in training.inventory.modules() if part is module), "")


def on_new_optimizer(*_: Any, **__: Any) -> Watch:
    yield None
    if (rows := training.feature(PinRows)) is not None:
        rows.function.trace(True)


class PinRows(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return is_asked_for("samples")

    def __init__(self) -> None:
        sources = recording.load_sources()
        self.function = BatchFunction(sources.function)
        self._feed = Feed(sources.streams)
        self._own = OwnRows(sources.dataset)
        self._in_use = RowsInUse()
        self._draws = LoopDraws(self._feed.next_rows)
        self._lookups = Lookups()
        self._tables = Tables()
        self._pass: _Pass | None = None
        self._roles = sources.roles
        self._updates = 0  # In this step.
        self._passes: dict[tuple[int, Role], Stream] = {}  # Each stage of a pipeline reads them by itself.
        self._batches: list[tuple[Any, ...]] = []  # Of this step, for the recording.
        self._is_pinned = False
        self._has_own_labels = self._has_a_loader = False
        self._has_guessed = False  # A model has run without gradients, so the rows may hold its results.

    @property
    def are_replaced_in_use(self) -> bool:
        return self._pass is not None and self._pass.is_replaced_in_use

    def before_fetch(self) -> None:
        if threading.current_thread() is _session.session.thread:
            self._draws.pause()
            self._lookups.turn(False)

    def before_collate(self, reading: Reading, made_of: list[Any]) -> None:
        if settings().record and torch.is_grad_enabled() and not training.is_done:
            reading.items.pop(reading.collated - _BATCHES_READ_AHEAD, None)
            reading.items[reading.collated] = items.packed(made_of)

    def after_fetch(self, fetch: Fetch) -> None:
        may_train = fetch.batch is not None and torch.is_grad_enabled()
        if may_train:
            self._has_a_loader |= fetch.source.dataset is not None
            self._feed.receive(fetch, asking_lines())
        if may_train and not training.has_begun and fetch.source.fetched == 1:
            self._draws.were_seen = self._has_guessed = False  # That was to set the training up.
        if threading.current_thread() is _session.session.thread and not self._is_open():
            is_set_up = training.has_begun or (fetch.source.dataset is not None and bool(training.optimizers.alive()))
            self._draws.look(seeded=may_train and is_set_up)
            latest = self._feed.latest
            self._lookups.batch = latest if may_train and latest and latest.source is fetch.source else None
            self._lookups.turn(is_set_up)

    def before_forward(self, call: Call) -> None:
        if not has_weights(call.module):
            return
        self.function.trace(False)
        self._in_use.turn(False)
        self._lookups.turn(False)
        self._tables.switch.turn(False)
        if call.trains:
            self._draws.pause()
            self._enter(call)
        elif call.module.training:
            self._has_guessed |= any(weight.requires_grad for weight in call.module.parameters())
        elif training.inventory.includes(call.module) or not training.has_begun:
            self._draws.pause()
            self._feed.evaluation_ran()
        if self.are_replaced_in_use and (call.trains or self._is_open()):
            (call.args, call.kwargs), call.stands_for = self._in_use.call(call.args, call.kwargs)
            call.is_pinned_here = True

    def after_forward(self, call: Call, result: object) -> None:
        if not has_weights(call.module):
            return
        self.function.trace(True)
        if self.are_replaced_in_use and (call.trains or self._is_open()):
            self._in_use.mark(result, computed=True)
            self._in_use.turn(True)
        elif call.trains:
            self._lookups.turn(True)
        elif not call.module.training and not self._is_open():
            self._draws.take_stock()
            self._draws.look()

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        self._draws.pause()
        self._in_use.turn(False)
        self._lookups.turn(False)
        if self._pass is not None:
            self._pass.had_backward = True
        elif any(stage == 0 for stage, _ in self._passes):
            return  # The first stage is on this rank too, and has claimed the rows.
        elif claims := self._feed.claim(None):  # The rows reach no module on this rank.
            self._commit([], claims, is_replaced_in_use=False)
        else:
            self._has_own_labels |= is_loss

    def after_backward(self) -> None:
        self._draws.look()
        self._draws.by_row.switch.turn(self._draws.by_row.has_drawn)  # The next batch may have been fetched already.

    def before_update(self, step: int, optimizer: Any) -> None:
        self._draws.by_row.switch.turn(False)
        self._in_use.turn(False)
        self._finish()
        self._updates += 1

    def after_step(self, step: int) -> None:
        self._own.write(step)
        self._tables.switch.turn(step == 1 and settings().census and not self._has_a_loader)
        batches, self._batches, self._passes, self._updates = self._batches, [], {}, 0
        if (rollouts := training.feature(PinRollouts)) is not None:
            batches += rollouts.take_batches()
        sources = recording.Sources(self._feed.streams, self.function.function, self._own.dataset, self._roles)
        is_kept = not settings().record or recording.save_step(step, batches, sources)
        if self._is_pinned and is_kept:
            note_pinned("samples")
        if self._has_own_labels and "samples" not in (trace.known("pinned") or ()) and is_model_parallel():
            note_trouble("the last stage of the pipeline takes its labels from no source that can be replaced")
        if settings().batches and not self.function.source.name:
            note_trouble(f"`{settings().batches}` was not called after the optimizer was made")

    def end(self) -> None:
        self.function.trace(False)
        self._in_use.turn(False)
        self._draws.pause()
        self._lookups.turn(False)
        self._lookups.write()
        self._tables.switch.turn(False)
        self._tables.write()

    def _is_open(self) -> bool:
        return self._pass is not None and not self._pass.had_backward

    def _enter(self, call: Call) -> None:
        """A call with rows of the script's own begins a pass, unless the pass under way has more than one."""
        rows, current = Rows((call.args, call.kwargs)), self._pass
        if is_later_stage(call.module) or (rows.lead is not None and self._is_a_stage_by_hand(rows.lead)):
            self._enter_later_stage(call, rows)
            return
        if rows.lead is None or not rows.are_samples:
            return
        if (rollouts := training.feature(PinRollouts)) is not None and rollouts.are_in(rows):
            return
        is_in_use = self.are_replaced_in_use
        if current is not None and not current.had_backward:
            if call.module is not current.module or (is_in_use and not self._in_use.is_new(rows.lead)):
                return
            if not current.in_training_mode:  # That was an evaluation, with gradients left on.
                self._abandon(current)
            elif is_in_use and not self._in_use.expects_another_call():
                current.had_backward = True  # A micro-batch whose backward pass comes later.
        own = rows.samples(training.inventory.padding)
        if not self._is_open():
            self._finish()
            self._find_function(own)
        claims = self._feed.claim(own)
        if self._pass is None:
            role = Role(_name_of(call.module), self._updates, bool(claims))
            self._pass = _Pass(call.module, len(rows), is_in_training_mode(call.module), users_line(), role)
            self._start(self._pass, claims, rows.lead.numel() // len(rows))
        self._pass.calls.append((own, claims))

    def _is_a_stage_by_hand(self, lead: Tensor) -> bool:
        """Its input has come from another rank, and this rank's passes begin with no rows."""
        return lead.requires_grad and lead.is_leaf and is_model_parallel() and all(stage for stage, _ in self._passes)

    def _enter_later_stage(self, call: Call, rows: Rows) -> None:
        """Its labels and masks must follow the first stage's rows. If those have a source, these have one too."""
        labels = call.kwargs.get("labels")
        lead = labels if isinstance(labels, Tensor) and labels.dim() else rows.lead
        if lead is None or not settings().replay:
            return
        if self._pass is not None:
            self._pass.had_backward = True
        self._finish()
        stage = stages.get(unwrapped(call.module), 1)
        role = Role(_name_of(call.module), self._updates, has_source=False)
        new = _Pass(call.module, len(lead), is_in_training_mode(call.module), users_line(), role, stage)
        new.had_backward = True
        self._start(new, [], lead.numel() // len(lead))
        self._pass = new if new.is_replaced_in_use else None
        self._is_pinned |= new.is_replaced_in_use

    def _find_function(self, own: list[str]) -> None:
        returns, has_drawn = self.function.choose(own if self._feed.is_empty else [])
        for returned in returns:
            self._feed.receive(Fetch(self.function.source, returned.value), returned.lines)
        if returns:
            self._draws.were_seen = has_drawn

    def _start(self, new: _Pass, claims: list[Claim], elements: int) -> None:
        self._draws.were_seen |= not all(claim.is_in_order for claim in claims)
        self._draws.were_seen |= self._has_guessed and not all(claim.is_exact for claim in claims)
        draws = self._draws.by_row.take([claim.batch.given_rows[slot] for claim in claims[:1] for slot in claim.slots])
        if draws and not self._draws.were_seen and not any(claim.batch.doubts for claim in claims):
            new.draws = draws
        if settings().record:
            new.is_replaced_in_use = self._draws.were_seen or self._draws.by_row.has_drawn or not claims
            self._in_use.start(new.rows, elements, None)
            return
        new.stream = self._replayed_passes(new.role, new.stage)
        new.position = new.stream.position
        parts = new.stream.take(new.rows)
        new.is_replaced_in_use = bool(parts) and all(
            part.value is not None and part.value["in_training_mode"] == new.in_training_mode for part in parts
        )
        if not new.is_replaced_in_use or any(part.value["draws"] != new.draws for part in parts):
            new.draws = None
        self._in_use.start(new.rows, elements, parts, keeps_differences=new.draws is not None)

    def _replayed_passes(self, own: Role, stage: int) -> Stream:
        passes = {
            role: recording.of_step(training.current, recording.stream_of(role, self._roles)) for role in self._roles
        }
        role = max(filter(passes.get, passes), key=own.likeness, default=own)
        return self._passes.setdefault((stage, role), Stream(iter(passes.get(role, [])), of_passes=True))

    def _abandon(self, current: _Pass) -> None:
        for _, claims in current.calls:
            self._feed.give_back(claims)
        if current.stream is not None:
            current.stream.position = current.position
        self._pass = None

    def _finish(self) -> None:
        current = self._pass
        if current is None or not current.had_backward:
            if current is not None:
                self._abandon(current)
            return
        self._pass = None
        # A further call with no rows to claim has another view of the batch. If not, the runs' samples will differ.
        with_claims = [call for call in current.calls if call[1]] if current.role.has_source else current.calls
        for own, claims in with_claims:
            self._commit(own, claims, is_replaced_in_use=current.is_replaced_in_use)
        if settings().record:
            self._roles += [] if current.role in self._roles else [current.role]
            draws = None if self._in_use.has_drawn else current.draws
            used = {**self._in_use.recorded, "in_training_mode": current.in_training_mode, "draws": draws}
            stream = recording.stream_of(current.role, self._roles)
            self._batches.append((stream, current.rows, used if current.is_replaced_in_use else None))
        if current.is_replaced_in_use:
            trace.fact("rows_source", trace.known("rows_source") or f"the model's call at {current.line}")
        if current.is_replaced_in_use and current.draws is None:
            trace.fact("rows_in_use", True)
            for what, line in self._in_use.doubts:
                note_trouble(what, line)

    def _commit(self, own: list[str], claims: list[Claim], *, is_replaced_in_use: bool) -> None:
        self._own.add(own, claims[0] if claims else None)
        self._batches += self._feed.trained_on(claims)
        batch = claims[0].batch if claims else None
        is_replaced = batch is not None and (bool(settings().record) or batch.position is not None)
        self._is_pinned |= is_replaced or is_replaced_in_use
        if is_replaced_in_use:
            return
        if batch is None or not is_replaced:
            note_trouble("the reference recorded no rows for one of the passes", users_line())
            return
        line = batch.origin.lines[batch.source.dataset is None :][0]
        trace.fact("rows_source", trace.known("rows_source") or f"{batch.source.name} at {line}")
        for doubt in (doubt for claim in claims for doubt in claim.batch.doubts):
            note_trouble(doubt, line)
