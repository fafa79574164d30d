"""Records the numbers that the user's own Python computes, and from what. No operator shows them.

A number is known again by its name and value, or, if it has a fraction, by its value alone.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from gradgate._probe.tracing import turn_tracer
from gradgate._session import session
from gradgate._source import Line, Place, frames
from gradgate._steering.follow.statements import Statement, Variable, numbers_of, statements_of
from gradgate._trace import Record, trace

_MOST_RUNS = 256  # Of one statement, that are recorded.
_MOST_LINES = 200_000  # Of one function. After these it runs at full speed.


@dataclass(eq=False)
class Number:
    name: str
    value: float
    line: Line
    inputs: list[Number]
    in_set_up: bool


@dataclass
class _Running:
    """The statement that a frame is in."""

    statement: Statement
    reads: list[Number] = field(default_factory=list)
    is_recorded: bool = True


def _is_an_expression(code: CodeType) -> bool:
    """A lambda or a comprehension, which sets nothing of the statement around it."""
    return code.co_name.startswith("<") and code.co_name != "<module>"


class Numbers:
    def __init__(self) -> None:
        self.in_set_up = True
        self._all: list[Number] = []
        self._latest: dict[float, dict[str, Number]] = {}  # By value and name.
        self._running: dict[FrameType, _Running] = {}
        self._runs: Counter[Line] = Counter()
        self._lines: Counter[CodeType] = Counter()
        self._read_at: dict[Line, dict[Number, None]] = {}
        self._options: dict[str, list[Number]] = {}
        self._rate_set_at: Line | None = None
        self._for_schedule: list[Number] | None = None

    def start(self) -> None:
        for frame in frames():
            frame.f_trace = frame.f_trace or self._trace(frame, "call", None)
        turn_tracer(self._trace, on=True)

    def stop(self) -> None:
        turn_tracer(self._trace, on=False)
        self._running.clear()

    @contextmanager
    def making_scheduler(self) -> Iterator[None]:
        """The rate follows from what its line reads, and from what a function of the user's that it calls does."""
        outer, self._for_schedule = self._for_schedule, self._options.setdefault("lr", [])
        if frame := next((each for each in frames() if each in self._running), None):
            self._rate_set_at = frame.f_code.co_filename, frame.f_lineno
            self._for_schedule += self._running[frame].reads
        yield
        self._for_schedule = outer

    def note_options(self, group: dict[str, Any]) -> None:
        for key, given in group.items():
            for name, value in numbers_of("lr" if key == "initial_lr" else key, given):
                known = self._latest.get(value, {})
                self._options.setdefault(name, []).extend(n for n in known.values() if value % 1 or n.name == name)

    def records(self, places: Iterable[Place], site_of: Callable[[Place], int]) -> list[Record]:
        """With the uses by the operators at these places, and by the optimizers."""
        at = {number: index for index, number in enumerate(self._all)}

        def site(line: Line | None) -> int:
            return site_of(Place(line, None)) if line else -1

        uses = [("", site_of(place), self._read_on(place.own)) for place in list(places) if place.own]
        uses += [(name, site(self._rate_set_at if name == "lr" else None), n) for name, n in self._options.items()]
        return [
            *(
                {
                    "what": "number",
                    "name": n.name,
                    "value": float(n.value),
                    "site": site(n.line),
                    "in_set_up": n.in_set_up,
                    "is_count": type(n.value) is int,
                    "inputs": [at[each] for each in n.inputs],
                }
                for n in self._all
            ),
            *(
                {"what": "use", "option": name, "site": where, "numbers": [at[n] for n in dict.fromkeys(numbers)]}
                for name, where, numbers in uses
                if numbers or name
            ),
        ]

    def _read_on(self, line: Line) -> list[Number]:
        statement = statements_of(line[0]).get(line[1])
        return list(self._read_at.get((line[0], statement.line), ())) if statement else []

    def _add(self, name: str, value: float, line: Line, inputs: list[Number]) -> Number:
        number = Number(name, value, line, list(dict.fromkeys(inputs)), self.in_set_up)
        self._all.append(number)
        known = self._latest.setdefault(value, {})
        known.pop(name, None)
        known[name] = number
        return number

    def _find(self, name: str, value: float) -> list[Number]:
        known = self._latest.get(value, {})
        return [known[name]] if name in known else list(known.values())[-1:] if value % 1 else []

    def _trace(self, frame: FrameType, event: str, result: object) -> Any:
        """Python would raise an error of this in the script, which may catch it and train otherwise."""
        code = frame.f_code
        try:
            if event != "call":
                self._on_event(frame, event, result)
            elif statements_of(code.co_filename) and self._lines[code] <= _MOST_LINES and not session.is_helper:
                self._on_call(frame)
            else:
                return None
        except Exception as error:
            self.stop()
            trace.fail_with(error)
        return self._trace

    def _on_call(self, frame: FrameType) -> None:
        code, outer = frame.f_code, frame.f_back
        if not outer or not (caller := self._running.get(outer)) or not caller.is_recorded:
            return
        header = statements_of(code.co_filename).get(code.co_firstlineno)
        for parameter in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            for name, value in Variable(parameter).numbers_in(frame):
                passed = [number for number in caller.reads if number.value == value]
                is_given = passed or parameter in caller.statement.lines
                if not is_given and header and (default := header.default_for(parameter, value, frame)):
                    inputs = [] if default.name == parameter else self._find(default.name, value)
                    self._add(name, value, (code.co_filename, default.line), inputs)
                    continue
                inputs = passed or [*caller.reads, *(self._find(name, value) if value % 1 else ())]
                lines = map(caller.statement.lines.get, [parameter, *(number.name for number in passed)])
                self._add(name, value, (outer.f_code.co_filename, next(filter(None, lines), outer.f_lineno)), inputs)

    def _on_event(self, frame: FrameType, event: str, result: object) -> None:
        code, running = frame.f_code, self._running.get(frame)
        self._lines[code] += 1
        if event == "return" or self._lines[code] > _MOST_LINES:
            if (running := self._running.pop(frame, None)) and running.is_recorded:
                self._finish(frame, running)
                self._hand_back(frame, running, result if event == "return" else None)
            frame.f_trace_lines = self._lines[code] <= _MOST_LINES
            return
        statement = statements_of(code.co_filename).get(frame.f_lineno)
        if event == "line" and statement and (running is None or running.statement is not statement):
            if running and running.is_recorded:
                self._finish(frame, running)
            self._running[frame] = self._begin(frame, statement)

    def _begin(self, frame: FrameType, statement: Statement) -> _Running:
        file = frame.f_code.co_filename
        line = file, statement.line
        self._runs[line] += 1
        if self._runs[line] > _MOST_RUNS:
            return _Running(statement, is_recorded=False)
        for name, value, number in statement.literals if self._runs[line] == 1 else ():
            self._add(name, value, (file, number), [])
        held = (pair for variable in statement.reads for pair in variable.numbers_in(frame))
        reads = [number for pair in held for number in self._find(*pair)]
        self._read_at.setdefault(line, {}).update(dict.fromkeys(reads))
        if self._for_schedule is not None:
            self._for_schedule += reads
        return _Running(statement, reads)

    def _finish(self, frame: FrameType, running: _Running) -> None:
        line = frame.f_code.co_filename, running.statement.line
        for variable in () if _is_an_expression(frame.f_code) else running.statement.sets:
            for name, value in variable.numbers_in(frame):
                self._add(name, value, line, running.reads)
                if variable.steps[-1:] == ("lr",):
                    self._rate_set_at = line

    def _hand_back(self, frame: FrameType, running: _Running, result: object) -> None:
        line = frame.f_code.co_filename, running.statement.line
        made = [self._add(*pair, line, running.reads) for pair in numbers_of(f"{frame.f_code.co_name}()", result)]
        if frame.f_back and (caller := self._running.get(frame.f_back)) and caller.is_recorded:
            caller.reads += made
            self._read_at[frame.f_back.f_code.co_filename, caller.statement.line].update(dict.fromkeys(made))


numbers = Numbers()
