"""Records or replaces batches at their source, and finds the batch that a pass trains on.

Only the reference can tell which batches train, and only afterwards. A replaying run knows them by their origin.
"""

from __future__ import annotations

import weakref
from itertools import islice
from typing import Any, NamedTuple

from gradgate._probe.batches import rows_of
from gradgate._probe.events import Fetch, Source
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._source import callers, line_of
from gradgate._steering.pins import items, recording, skipping
from gradgate._steering.pins.cutting import Cutter, is_one_batch
from gradgate._steering.pins.fetched import Fetched
from gradgate._steering.pins.recording import Origin
from gradgate._steering.pins.stream import Stream
from gradgate._steering.pins.trees import like, plain

_LINES = 12
_MOST_WAITING_BYTES = 1 << 30


class Claim(NamedTuple):
    """The rows of a batch that one call of the model takes."""

    batch: Fetched
    slots: list[int]
    is_exact: bool  # They were recognized, and not only counted off.
    is_in_order: bool = True


def asking_lines() -> tuple[str, ...]:
    return tuple(map(line_of, islice(callers(), _LINES)))


def _are_side_by_side(one: Fetched, other: Fetched) -> bool:
    """Not so the end of one epoch and the start of the next."""
    return one.source.dataset is not other.source.dataset and one.origin != other.origin


class Feed:
    def __init__(self, streams: dict[Origin, int | None]) -> None:
        self.streams = streams
        self._replayed: dict[int, Stream] = {}
        self._waiting: list[Fetched] = []
        self._has_claimed = self._has_replaced = False
        self._fresh: list[Source] = []  # Those read since the last pass or evaluation.
        self._open: weakref.WeakKeyDictionary[Source, Origin] = weakref.WeakKeyDictionary()

    def receive(self, fetch: Fetch, lines: tuple[str, ...]) -> None:
        origin = self._origin(fetch.source, lines)
        if settings().record:
            self.streams.setdefault(origin, None)
        else:
            origin = max(self.streams, key=lambda o: (*origin.likeness(o), self.streams[o] is not None), default=origin)
            if self.streams.get(origin) is None:
                return
        batch = Fetched(fetch.source, origin, plain(fetch.batch), fetch.indices, fetch.samples)
        if rows_of(batch.own).lead is None:
            return
        self._forget_read_ahead(batch)
        self._forget_skipped(batch)
        if settings().replay:
            fetch.batch = self._replace(batch, fetch)
        elif len(found := items.items_of(fetch) or []) == batch.rows:
            batch.items = found
        self._waiting.append(batch)
        self._fresh = [*(source for source in self._fresh if source is not fetch.source), fetch.source]
        while len(self._waiting) > 1024 or (len(self._waiting) > 2 and self._waiting_bytes() > _MOST_WAITING_BYTES):
            del self._waiting[0]

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    @property
    def latest(self) -> Fetched | None:
        return self._waiting[-1] if self._waiting else None

    def next_rows(self) -> list[str]:
        """Those that the next pass should take."""
        claim = self._counted_off(None)
        return [claim.batch.given_rows[slot] for slot in claim.slots] if claim else []

    def evaluation_ran(self) -> None:
        self._fresh = self._fresh[-1:]

    def claim(self, rows: list[str] | None) -> list[Claim]:
        """For a call with these rows; None if the model's call went unseen. Loaders read side by side follow it."""
        is_ragged = self.latest is not None and self.latest.is_ragged
        first = self._counted_off(None) if is_ragged else self._recognized(rows or []) or self._counted_off(rows)
        if first is None:
            return []
        if not self._has_claimed:
            self._has_claimed = True
            skipping.note_first_pass(sum(batch.source is first.batch.source for batch in self._waiting))
        claims = [first]
        for source in self._fresh:
            batch = next((b for b in self._waiting if b.source is source and not b.is_used_up), None)
            if batch is not None and _are_side_by_side(batch, first.batch):
                claims.append(Claim(batch, list(range(len(batch.given_rows))), is_exact=False))
        self._fresh = []
        for claim in claims:
            claim.batch.taken += len(claim.slots)
        return claims

    @staticmethod
    def give_back(claims: list[Claim]) -> None:
        for claim in claims:
            claim.batch.taken -= len(claim.slots)

    def trained_on(self, claims: list[Claim]) -> list[tuple[Any, ...]]:
        """Returns the batches that are new to the recording, each with its stream and its rows."""
        new, used = [], {self.streams[claim.batch.origin] for claim in claims}
        for batch in (claim.batch for claim in claims):
            stream = self.streams[batch.origin]
            if stream is None:
                self.streams[batch.origin] = stream = next(n for n in range(len(used) + 1) if n not in used)
                used.add(stream)
            if not batch.is_saved:
                batch.is_saved = True
                new.append((stream, batch.rows, batch.own, batch.items, batch.lookups))
            if batch in self._waiting:  # It stays itself, since the script may train on it again.
                earlier = self._waiting[: self._waiting.index(batch)]
                gone = [
                    b
                    for b in earlier
                    if self.streams[b.origin] in (None, stream) and all(b is not c.batch for c in claims)
                ]
                self._waiting = [b for b in self._waiting if b not in gone]
        return new

    def _waiting_bytes(self) -> int:
        return sum(batch.size for batch in self._waiting)

    def _origin(self, source: Source, lines: tuple[str, ...]) -> Origin:
        """A loader has that of its first batch. A function serves training and evaluation, so each call has its own."""
        if source.dataset is None:
            return Origin(lines, None, 0)
        if source not in self._open:
            others = [o for s, o in self._open.items() if o.lines == lines and s in self._fresh and not s.is_exhausted]
            self._open[source] = Origin(lines, source.size, len(others))
        return self._open[source]

    def _forget_read_ahead(self, batch: Fetched) -> None:
        """A script that leaves a loader early never trains on what it had read ahead."""
        stream = self.streams[batch.origin]
        if batch.source.fetched != 1 or batch.source.dataset is None or stream is None:
            return
        left = [b for b in self._waiting if self.streams[b.origin] == stream and not b.taken and b.step < training.done]
        left = [b for b in left if not b.source.is_exhausted]
        self._waiting = [b for b in self._waiting if b not in left]
        if left and left[0].position is not None:
            self._replayed[stream].position = left[0].position

    def _forget_skipped(self, batch: Fetched) -> None:
        """A script may find its place after a resume by reading the batches before it."""
        skipped = [b for b in self._waiting if self._are_kin(b, batch)] if skipping.is_skipping() else []
        if skipped and skipped[0].position is not None:
            self._replayed[self.streams[batch.origin] or 0].position = skipped[0].position
            self._waiting = [b for b in self._waiting if b not in skipped]

    def _replace(self, batch: Fetched, fetch: Fetch) -> Any:
        own, number = fetch.batch, self.streams[batch.origin] or 0
        if number not in self._replayed:
            self._replayed[number] = Stream(recording.of_all_steps(number))
        stream = self._replayed[number]
        position = stream.position
        parts = stream.take(batch.rows)
        if not parts:
            return own
        cutter = Cutter(batch.rows)
        # Chosen rows ask whether the loss is coupled, which a padding that follows them would pass for.
        given = items.batch_from(fetch, parts) if settings().chosen_rows is None or batch.is_ragged else None
        if given is not None and fetch.source.reading is not None and not self._has_replaced:
            items.check_collate(fetch.source.reading, parts[0])
        self._has_replaced = True
        if given is None:
            given = like(own, parts[0].value) if is_one_batch(parts) else cutter.fill(own, parts)
        batch.position, batch.is_global, batch.doubts = position, stream.gave_all_groups_the_same, cutter.doubts
        batch.parts = parts
        batch.replace_by(given, sum(part.end - part.begin for part in parts))
        return given

    def _recognized(self, rows: list[str]) -> Claim | None:
        """A script that has peeked at its first batch trains on the one that it read last."""
        likeliest = sorted(self._waiting, key=lambda b: (b.is_used_up, not self._are_kin(b, self._waiting[-1])))
        for batch in likeliest if any(rows) else ():
            if slots := batch.slots_of(rows):
                return Claim(
                    batch, slots, is_exact=True, is_in_order=self._next_of(batch) in (batch, None) or batch.taken > 0
                )
        return None

    def _counted_off(self, rows: list[str] | None) -> Claim | None:
        """The script has changed the rows since, so they are taken to be the next of the source that it read last."""
        batch = self._next_of(self._waiting[-1]) if self._waiting else None
        if batch is None:
            return None
        end = len(batch.given_rows) if rows is None else min(batch.taken + len(rows), len(batch.given_rows))
        return Claim(batch, list(range(batch.taken, end)), is_exact=False)

    def _next_of(self, last: Fetched) -> Fetched | None:
        """The earliest batch of the same kind that has rows left. A rank trains on only its part of a global one."""
        kin = [batch for batch in self._waiting if self._are_kin(batch, last)]
        return next((b for b in kin if not b.is_used_up and not (b.taken and b.is_global and b is not kin[-1])), None)

    def _are_kin(self, one: Fetched, other: Fetched) -> bool:
        stream = self.streams[one.origin]
        return one.origin == other.origin or (stream is not None and stream == self.streams[other.origin])
