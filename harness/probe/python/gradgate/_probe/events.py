"""What a feature can hear of a training. A feature is a subclass of `Listener`, and a row in `_patches/table.py`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from torch.nn import Module

from gradgate._probe.models import Inventory
from gradgate._probe.weights import Weight


@dataclass
class Call:
    """An outermost forward pass. A listener that steers may put other arguments in it."""

    module: Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    trains: bool  # The training has begun, and autograd records this pass.
    is_pinned_here: bool = False  # Its arguments themselves are recorded or replaced.
    stands_for: tuple[tuple[Any, ...], dict[str, Any]] | None = None  # The reference's, if its own were left in place.

    @property
    def batch(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments by which its rows are known."""
        return self.stands_for or (self.args, self.kwargs)


@dataclass(eq=False)
class Reading:
    """What is needed to go on with a DataLoader's epoch, without keeping its workers alive."""

    dataset: Any
    collate: Callable[[list[Any]], Any]
    is_stream: bool
    drops_last: bool
    workers: int
    start_worker: Callable[[int], None] | None
    seed_state: Tensor  # Of the generator that gave its workers their seeds.
    rows: int = 0  # In its first batch.
    drawn: list[Any] = field(default_factory=list)  # The batches of indices so far.
    rest: Iterator[Any] = field(default_factory=lambda: iter(()))  # The others; of a stream, its other items.
    joins_items: bool | None = None  # Its collate puts them end to end, as for graphs. None until a batch has told.
    collated: int = 0
    items: dict[int, Any] = field(default_factory=dict)  # Of its latest batches, by their number, for a pin.
    digests: list[tuple[int, int]] = field(default_factory=list)  # Of a stream's items so far.


@dataclass(eq=False)
class Source:
    """One run through a data loader, or a function that returns batches."""

    name: str
    dataset: Any = None
    size: int | None = None  # The rows in the dataset.
    batches: int | None = None
    fetched: int = 0
    is_exhausted: bool = False  # It was asked for a batch beyond its last.
    indices: deque[Any] = field(default_factory=deque)  # What the sampler gave for the batches to come.
    reading: Reading | None = None  # Of the DataLoader that it is or wraps, if that makes batches.
    wraps: bool = False


@dataclass
class Fetch:
    """A batch on its way to the script. A listener that steers may put another in its place."""

    source: Source
    batch: Any = None  # None if the source had no more, or was only being set up.
    indices: Any = None
    samples: list[str] | None = None  # The names of its items, if they are joined and so are no rows.


class Listener:
    """One is made for each run that wants it. An exception in any method is the probe's own failure."""

    @staticmethod
    def is_wanted() -> bool:
        return True

    def begin(self, inventory: Inventory, called: Module | None) -> None:
        """Comes before the first `adopt`. `called` is about to run; None if the first forward pass went unseen.

        After a resume `settings().first_step` is above 1, and the weights are what the checkpoint gave.
        """

    def adopt(self, weights: dict[str, Weight]) -> None:
        """These weights are about to be recorded as step 0: first those of `begin`, then any that turn up later."""

    def before_fetch(self) -> None:
        """Also before the training begins."""

    def ends(self, source: Source) -> bool:
        """Whether this loader is to have no more batches."""
        return False

    def before_collate(self, reading: Reading, items: list[Any]) -> None:
        """Only for a loader with no workers."""

    def after_fetch(self, fetch: Fetch) -> None:
        pass

    def before_forward(self, call: Call) -> None:
        """Also for an evaluation, and before the training begins."""

    def after_forward(self, call: Call, result: object) -> None:
        """Also if the pass raised, with None for its result."""

    def before_stop(self, called: Module) -> None:
        """This module is about to begin the step after the last that is gated."""

    def has_saved(self) -> bool:
        """Whether a checkpoint has been written since the step at which the run may be interrupted."""
        return False

    def steps_to_wait(self) -> int:
        """How many steps the script may go on unwatched after the gated ones, as it may yet start over."""
        return 0

    def before_backward(self, outputs: list[Tensor], is_loss: bool) -> None:
        pass

    def after_backward(self) -> None:
        """The reductions of DDP and FSDP have run."""

    def before_update(self, step: int, optimizer: Any) -> None:
        """Once for each optimizer of a step, after its gradients were taken."""

    def after_step(self, step: int) -> None:
        """The step's parameters have been recorded, and its `step` record comes next."""

    def step_fields(self) -> dict[str, object]:
        """What to add to that record."""
        return {}

    def before_restart(self, *, is_in_place: bool) -> None:
        """The script has resumed within this process, with the same model or a new one. `begin` comes again."""

    def end(self) -> None:
        """The training is over, with no error. The trace is still open."""
