"""Counts the samples of an epoch, with no model, once the gated steps are over (docs/reference/pinning.md).

The loader's own sampler is read on from where the training left it, so this is the very epoch that it had begun.
"""

from __future__ import annotations

import contextlib
import signal
import threading
import time
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from gradgate._probe import generators
from gradgate._probe.events import Listener, Reading
from gradgate._probe.hooks import unwatched
from gradgate._probe.items import Reader, parts_of
from gradgate._probe.loaders import Epochs
from gradgate._probe.sketch import checksum
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._trace import Record, trace

_MOST_INDICES = 1 << 22
_MOST_REPEATS = 4  # A sampler that draws more than this many times its data set may never end.
_MOST_ITEMS, _LEAST_ITEMS = 8192, 32
_READING_SECONDS = 0.2  # Of the processor.
_WAITING_SECONDS = 5


@contextlib.contextmanager
def _at_most(seconds: float) -> Iterator[None]:
    """A stream may wait for ever, as for a queue that the training would have filled."""

    def give_up(*_: Any) -> None:
        raise TimeoutError

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _within_budget(values: Iterator[Any]) -> Iterator[Any]:
    deadline = time.thread_time() + _READING_SECONDS
    for count, value in enumerate(islice(values, _MOST_ITEMS)):
        yield value
        if count >= _LEAST_ITEMS and time.thread_time() > deadline:
            return


def _scattered(indices: Tensor) -> Tensor:
    return (indices * 2654435761 >> 7) & 0x3FFFFFFF


def _seed_all() -> None:
    torch.default_generator.manual_seed(0)
    generators.seed_host(0)


def _drawn(reading: Reading, size: int) -> Tensor | None:
    """The epoch's indices, unless there is no end to them."""
    most = min(_MOST_INDICES, _MOST_REPEATS * size + reading.rows)
    batches = chain(list(reading.drawn), reading.rest)
    indices = list(islice(chain.from_iterable(batches), most + 1))
    return torch.tensor(indices, dtype=torch.int64) if len(indices) <= most else None


def _of_indexed(reading: Reading, census: Record) -> None:
    dataset = reading.dataset
    size = len(dataset)
    drawn = _drawn(reading, size)
    if drawn is None or size < 2:
        return
    _seed_all()
    before = generators.digests()
    first = dataset[size - 1]
    draws = generators.digests() != before

    def read(index: int) -> Any:
        if draws:  # Then every item is augmented alike, in every run.
            _seed_all()
        return dataset[index]

    reader = Reader(first, read(size - 1), size - 1)
    marks = [reader.digests(read(index * (size - 1) // 7)) for index in range(8)]
    if len(set(marks)) == 1:  # It makes its items up, whatever their index.
        return
    stride = -(-size // _MOST_ITEMS)
    census.update(dataset=f"{size}-{zlib.crc32(repr(marks).encode()):08x}", size=size, drawn=len(drawn))
    census.update(is_finished=True, is_stored=reader.is_stored, order=checksum(drawn), stride=stride)
    census["indices"] = drawn[_scattered(drawn) % stride == 0].tolist()
    # The lowest, which a shard has in common with the whole, and a spread that is the same wherever the data set is.
    ranked = drawn[torch.minimum(drawn, _scattered(drawn) % size).argsort()[:_MOST_ITEMS]].tolist()
    for index in _within_budget(iter(ranked)):
        key, label = reader.digests(read(index))
        census["keys"].append(key)
        census["labels"].append(label)
    if reading.workers > 1 and (draws or _outline(dataset[0]) != _outline(dataset[0])):
        census["worker_draws"] = _draws_of_workers(reading)


def _outline(item: Any) -> list[int]:
    return [part.digest for part in parts_of(item).values()]


def _new_loader(reading: Reading, **options: Any) -> Any:
    """With workers that are started just as the script's were."""
    generator = torch.Generator().set_state(reading.seed_state)
    options.update(num_workers=reading.workers, worker_init_fn=reading.start_worker, generator=generator)
    return torch.utils.data.DataLoader(reading.dataset, **options)


def _draws_of_workers(reading: Reading) -> list[int]:
    """Each reads one sample again and again. Nothing unless that has enough variety for two to differ."""
    batches = [[0] * _LEAST_ITEMS] * reading.workers
    read = list(_new_loader(reading, batch_sampler=batches, collate_fn=_outlines))
    is_varied = all(max(map(outlines.count, outlines)) <= _LEAST_ITEMS * 3 // 4 for outlines in read)
    return [zlib.crc32("".join(outlines).encode()) for outlines in read] if is_varied else []


def _outlines(items: list[Any]) -> list[str]:
    return [repr(_outline(item)) for item in items]


def _by_new_workers(reading: Reading) -> Iterator[Any]:
    """The script's workers have their streams to themselves."""
    return chain.from_iterable(_new_loader(reading, batch_size=256, collate_fn=_digests))


def _digests(items: list[Any]) -> list[tuple[int, int]]:
    return [Reader(item).digests(item) for item in items]


def _of_stream(reading: Reading, census: Record) -> None:
    unread = _by_new_workers(reading) if reading.workers else (_digests([item])[0] for item in reading.rest)
    digests = [*reading.digests, *_within_budget(unread)]
    census.update(keys=[key for key, _ in digests], labels=[label for _, label in digests], drawn=len(digests))
    census.update(order=zlib.crc32(repr(digests[:_LEAST_ITEMS]).encode()), is_finished=next(unread, None) is None)


def _census_of(reading: Reading) -> Record:
    """Whatever goes wrong in the user's data set only leaves the census short, and the report says so."""
    census: Record = {"batch": reading.rows, "drops_last": reading.drops_last, "workers": reading.workers}
    census.update(keys=[], labels=[])
    host = generators.host_states()
    with contextlib.suppress(Exception), unwatched(), generators.torch_kept(), _at_most(_WAITING_SECONDS):
        (_of_stream if reading.is_stream else _of_indexed)(reading, census)
    generators.restore_host(host)
    return census


class Census(Listener):
    @staticmethod
    def is_wanted() -> bool:
        """A run that only measures has no use for it, and each start of a resume has only a part of an epoch."""
        only_a_part = settings().last_step or settings().stop_at_checkpoint or settings().first_step > 1
        return settings().census and not only_a_part

    def before_collate(self, reading: Reading, items: list[Any]) -> None:
        if reading.is_stream and len(reading.digests) < _MOST_ITEMS:
            reading.digests += _digests(items)

    def end(self) -> None:
        epochs = training.feature(Epochs)
        if epochs is None:
            return
        seed = f"{torch.initial_seed():x}"
        for name, source in (("census", epochs.first), ("evaluation_census", epochs.evaluation)):
            if source is not None and source.reading is not None and not trace.known(name):
                trace.fact(name, {**_census_of(source.reading), "seed": seed})
