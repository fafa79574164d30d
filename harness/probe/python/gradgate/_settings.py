"""What the gate asks of this run (docs/reference/trace-format.md). Needs no torch."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple, TypedDict

Pin = Literal["weights", "samples", "noise"]


class ShardRule(TypedDict):
    pattern: str
    dim: int | None  # None: the entries of a list are split, and each rank numbers its own from 0.
    blocks: int
    parts: int
    every: int  # So many ranks in a row hold the same part.


class ChosenRows(TypedDict):
    places: list[int]
    step: int  # 0: every step.
    alone: bool


class Visit(TypedDict):
    rank: int
    dump: int | None  # Each is the id of a result.
    stop: int | None


class Settings(NamedTuple):
    # Each of these has a variable of its own, which other recorders read too.
    steps: int = 0  # 0: no limit.
    nudge: float = 0.0
    nudge_seed: int = 0
    neutralize: bool = False
    device: str = "as-written"  # Or auto, cpu, own-gpus, shared-nccl or shared-gloo.

    # The keys of the JSON object in GRADGATE_SETTINGS.
    pin: Sequence[Pin] = ()
    record: str = ""  # The folder that this run records in. A recording is private to one version of the probe.
    replay: str = ""  # The one that it takes the reference's recording from.
    groups: Sequence[int] = ()  # For each rank, its data-parallel group. Empty: each rank is one.
    share_rows: bool = False  # The scenario's `fixed_batch`.
    micro_batch: int = 0  # 0: unknown.
    miniature: int = 0  # The ranks that a model which is made small must divide among. 0: the full size.
    leaks: bool = True  # It asks what some positions see.
    chosen_rows: ChosenRows | None = None
    census: bool = True  # It counts an epoch's samples, and reaches that epoch's end.
    study: int = 0  # The step whose modules and micro-batches are recorded.
    follow: str = ""  # The operators of `last_step` are recorded up to its `gradients`, or through its `update`.
    visit: Visit | None = None
    debugged_rank: int | None = None
    byte_limit: int = 1 << 32
    batches: str = ""
    convert: str = ""
    changed: Sequence[str] = ()  # The files that this run sees at another revision.
    reseed: bool = False  # Each draw before the training comes out otherwise.
    live_norms: Sequence[str] = ()  # The batch norms that pinned noise leaves in training mode.
    lock_step: bool = False
    shake: float = 0.0  # The share by which the gradient of the model's outputs is changed.
    full_precision: bool = False
    loss_scale: float = 0.0  # The most that a scaler starts from. 0: no limit.
    last_step: int = 0  # Unlike `steps`, it counts those that were skipped.
    skipped_steps: Sequence[int] = ()  # In the phases before this one.
    shards: Sequence[ShardRule] = ()
    rename: Sequence[tuple[str, str]] = ()
    out: str = ""
    cwd: str = ""
    saved: str = ""
    stop_at_checkpoint: int = 0  # The run ends when the step after this one begins.
    stops_only_if_saved: bool = False
    first_step: int = 1

    @property
    def only_measures(self) -> bool:
        return bool(self.shake or self.last_step)


_found: dict[str, int] = {}


def start_at(step: int) -> None:
    """For a training that has resumed by itself, which the gate could not know."""
    _found["first_step"] = step
    settings.cache_clear()


@cache
def settings() -> Settings:
    """Call it where the value is used: a warm start imports the probe long before its run is known."""
    import json

    given = json.loads(os.environ.get("GRADGATE_SETTINGS") or "{}") | _found
    return Settings(
        steps=int(os.environ.get("GRADGATE_STEPS") or 0),
        nudge=float(os.environ.get("GRADGATE_NUDGE") or 0),
        nudge_seed=int(os.environ.get("GRADGATE_NUDGE_SEED") or 0),
        neutralize=os.environ.get("GRADGATE_NEUTRALIZE") == "1",
        device=os.environ.get("GRADGATE_DEVICE") or "as-written",
    )._replace(**{key: value for key, value in given.items() if key in Settings._fields and value is not None})
