"""Some of a step's rows in place of all of them, for the looks at a coupled loss (docs/reference/causes.md)."""

from __future__ import annotations

from gradgate._settings import settings


def chosen_slots(step: int, rows_in_step: int, first: int, count: int, *, side_by_side: bool) -> list[int] | None:
    """The slots in the step of the rows that stand in for `count` rows from `first` on. None if none are chosen.

    A loader's batch may yet be cut into micro-batches, so there the rows repeat as a block. A model's input may hold
    several views one after another, so there a row's copies stay `side_by_side`.
    """
    chosen = settings().chosen_rows
    if chosen is None or chosen["step"] not in (0, step):
        return None
    # The gate counts the rows that reach the model, which may be two views or answers for each row of a batch.
    slots = list(dict.fromkeys(slot % rows_in_step for slot in chosen["places"]))
    if count < len(slots):
        return [slots[(first + n) % len(slots)] for n in range(count)]
    if chosen["alone"] or count == len(slots):
        return sorted(slots)
    repeated = [slots[n % len(slots)] for n in range(count)]
    return sorted(repeated) if side_by_side else repeated
