"""The slight change to the initial weights that calibrates the thresholds (docs/reference/trace-format.md)."""

from __future__ import annotations

from torch.nn import Module

from gradgate._probe.events import Listener
from gradgate._probe.models import Inventory
from gradgate._probe.weights import refresh_master_weights
from gradgate._settings import settings
from gradgate._trace import trace


class Nudge(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return settings().nudge != 0

    def begin(self, inventory: Inventory, called: Module | None) -> None:
        if called is not None and settings().first_step == 1:  # Otherwise the first forward pass has already run.
            for weight in inventory.weights.values():
                weight.nudge(settings().nudge, settings().nudge_seed)
            refresh_master_weights()
            trace.fact("nudged", settings().nudge)
