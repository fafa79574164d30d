"""The part of gradgate that runs inside a training. Importing it costs nothing and does not import torch."""

from __future__ import annotations

import sys
from typing import SupportsFloat

__all__ = ["record"]


def record(name: str, value: SupportsFloat, *, step: int | None = None) -> None:
    """Has the gate compare a number of your own with the reference's. Outside the gate it does nothing.

    The value belongs to the step whose forward pass ran last, unless `step`, counted from 1, says otherwise.
    """
    probe = sys.modules.get("gradgate._probe.training")
    if probe is not None:
        probe.record(name, value, step)
