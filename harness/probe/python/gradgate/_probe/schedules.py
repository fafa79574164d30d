"""Reads the learning rates of the steps to come, once the gated ones are over, from copies of the schedulers."""

from __future__ import annotations

import copy
import io
import math
import warnings
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from typing import Any

from torch import Tensor

from gradgate._probe.hooks import Watch, unwatched
from gradgate._probe.optimizers import Group
from gradgate._trace import Record, trace

# The steps that are read, the same in every run: each of the first, and then 5% apart, up to a million.
_STEPS = sorted({round(1.05**power) for power in range(284)})
_WALKED = 256  # Calls that are made one by one, before a jump is trusted.
_MOST_WALKED = 20_000

Rates = list[float]  # Of each group.

# Each scheduler, with the number of its own steps that one call by the script makes.
schedulers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def on_new_scheduler(scheduler: Any, *_: Any, **__: Any) -> Watch:
    yield None
    if type(scheduler).__hash__ is not None:
        schedulers.setdefault(scheduler, 1)


def on_plateau(scheduler: Any, metrics: Any, *_: Any, **__: Any) -> Watch:
    yield None
    if trace.known("plateau_metric") is None and math.isfinite(metrics):
        trace.fact("plateau_metric", float(metrics))


def _parts(scheduler: Any) -> list[Any]:
    """The schedulers that this one drives."""
    values = (
        item for value in vars(scheduler).values() for item in (value if type(value) in (list, tuple) else [value])
    )
    return [item for item in values if hasattr(item, "last_epoch") and hasattr(item, "optimizer")]


def _position(scheduler: Any) -> float:
    for name in ("last_epoch", "last_batch_iteration"):
        if isinstance(count := getattr(scheduler, name, None), (int, float)):
            return count
    return max(map(_position, _parts(scheduler)), default=0)


class _Groups:
    """All that a scheduler needs of an optimizer."""

    step = None  # It looks at this, for a warning.

    def __init__(self, optimizer: Any) -> None:
        self.defaults = getattr(optimizer, "defaults", {})
        self.param_groups = [
            {key: value.clone() if isinstance(value, Tensor) else value for key, value in group.items()}
            for group in optimizer.param_groups
        ]


def _copied(scheduler: Any, groups: _Groups | None = None) -> Any:
    """A deep copy would take along whatever the scheduler refers to, such as the model."""
    twin, parts = copy.copy(scheduler), _parts(scheduler)
    groups = groups or _Groups(scheduler.optimizer)

    def own(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(own, value))
        if any(value is part for part in parts):
            return _copied(value, groups)
        return value.clone() if isinstance(value, Tensor) else copy.copy(value) if isinstance(value, dict) else value

    vars(twin).update({name: own(value) for name, value in vars(scheduler).items()}, optimizer=groups)
    vars(twin).pop("step", None)  # A wrapper that is bound to the original.
    return twin


def _rates(scheduler: Any) -> Rates:
    return [float(group["lr"]) for group in scheduler.optimizer.param_groups]


def _jumped(scheduler: Any, position: int) -> Rates:
    """A scheduler that goes on from the last rate cannot jump, and gives NaN."""
    if hasattr(scheduler, "_milestones"):  # SequentialLR takes no position.
        index = bisect_right(scheduler._milestones, position)
        return _jumped(scheduler._schedulers[index], position - [0, *scheduler._milestones][index])
    twin = _copied(scheduler)
    for group in twin.optimizer.param_groups:
        group["lr"] = math.nan
    twin.step(position)
    return _rates(twin)


def _can_jump(scheduler: Any, position: int, due: Rates) -> bool:
    with suppress(Exception):
        return all(math.isclose(a, b, rel_tol=1e-6) for a, b in zip(_jumped(scheduler, position), due))
    return False


def _ahead(chain: list[Any], calls: list[int]) -> Iterator[Rates]:
    """The rates after each of these numbers of further calls, as far as they can be had."""
    groups, made, can_jump = _Groups(chain[0].optimizer), 0, None
    twins, position = [_copied(scheduler, groups) for scheduler in chain], int(_position(chain[0]))
    for count in calls:
        if can_jump is None and made >= _WALKED:
            can_jump = len(chain) == 1 and _can_jump(chain[0], position + made, _rates(twins[0]))
        if can_jump and all(map(math.isfinite, rates := _jumped(chain[0], position + count))):
            yield rates
            continue
        if count > _MOST_WALKED:
            return
        for _ in range(made, count):
            for twin in twins:
                twin.step()
        made = count
        yield _rates(twins[0])


def _read(chain: list[Any], steps: list[int], calls: list[int], has_risen: bool) -> dict[int, list[tuple[int, float]]]:
    """By the identity of each group. A schedule may raise beyond its end, and one that needs a metric does at once."""
    found: dict[int, list[tuple[int, float]]] = {id(group): [] for group in chain[0].optimizer.param_groups}
    with unwatched(), warnings.catch_warnings(), redirect_stdout(io.StringIO()), suppress(Exception):
        warnings.simplefilter("ignore")
        for step, rates in zip(steps, _ahead(chain, calls)):
            for points, rate in zip(found.values(), rates):
                points += [(step, rate)] if math.isfinite(rate) else []
            if has_risen and max(rates) <= 0:
                break
            has_risen |= max(rates) > 0
    return found


class Schedules:
    """Follows how far each scheduler moves from one update to the next."""

    def __init__(self) -> None:
        self._step = 0
        self._positions: dict[Any, list[float]] = {}  # These outlive the script's own references.
        self._rates: dict[int, list[tuple[int, float]]] = {}

    def before_update(self, step: int, groups: list[Group]) -> None:
        if step > self._step:
            self._step = step
            for scheduler in list(schedulers):
                self._positions.setdefault(scheduler, []).append(_position(scheduler))
        for group in groups:
            rates = self._rates.setdefault(id(group), [])
            if group.get("lr") is not None and len(rates) < 64 and (not rates or rates[-1][0] < step):
                rates.append((step, float(group["lr"])))

    def _pace(self, scheduler: Any) -> int:
        """Its own steps for each update; 0 if it has no steady number of them, as with one for each epoch."""
        last = self._positions[scheduler][-4:]
        moves = {later - earlier for earlier, later in zip(last, last[1:])}
        return max(int(min(moves)), 0) if len(moves) == 1 else 0

    def _chains(self) -> list[list[Any]]:
        """For each optimizer, the schedulers that move with its updates, or else all that it has."""
        driven = {id(part) for scheduler in self._positions for part in _parts(scheduler)}
        chains: dict[int, list[Any]] = {}
        for scheduler in self._positions:
            groups = getattr(getattr(scheduler, "optimizer", None), "param_groups", None)
            if groups and id(scheduler) not in driven:
                chains.setdefault(id(groups[0]), []).append(scheduler)
        return [[scheduler for scheduler in chain if self._pace(scheduler)] or chain for chain in chains.values()]

    def read(self, groups: list[Group]) -> list[Record]:
        found: dict[int, Record] = {}
        is_stray = False  # A scheduler moves, and sets the rates of an optimizer that updates nothing.
        for chain in self._chains():
            first, pace = chain[0], self._pace(chain[0])
            if not any(id(group) in self._rates for group in first.optimizer.param_groups):
                is_stray |= pace > 0
                continue
            if any(self._pace(scheduler) != pace for scheduler in chain) or len(self._positions[first]) < 2:
                found.update({id(group): {"schedule": "unread"} for group in first.optimizer.param_groups})
                continue
            each = pace or schedulers.get(first, 1)
            origin = self._positions[first][-1] - each * self._step if pace else self._positions[first][0] - each
            calls = {step: int(origin + each * step - _position(first)) for step in _STEPS}
            steps = [step for step, count in calls.items() if count >= 0 and (not pace or step > self._step)]
            counts = "steps" if pace else "calls" if len(set(self._positions[first])) > 1 else "calls_to_come"
            past = (rate for group in first.optimizer.param_groups for _, rate in self._rates.get(id(group), ()))
            has_risen = pace > 0 and any(rate > 0 for rate in past)
            for key, points in _read(chain, steps, [calls[step] for step in steps], has_risen).items():
                rates = (self._rates.get(key, []) if pace else []) + points
                found[key] = {"schedule": counts if len(points) > 1 or pace else "unread", "rates": rates}
        return [found.get(id(group)) or self._without_scheduler(group, is_stray=is_stray) for group in groups]

    def _without_scheduler(self, group: Group, *, is_stray: bool) -> Record:
        rates = self._rates.get(id(group), [])
        if len({rate for _, rate in rates}) > 1:
            return {"schedule": "unread"}
        if is_stray and rates:
            return {"schedule": "stray", "rates": [(step, rates[0][1]) for step in _STEPS]}
        return {}
