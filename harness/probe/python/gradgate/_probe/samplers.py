"""Notes how a `DistributedSampler` shuffles. Its ranks' shares overlap unless they all shuffle alike."""

from __future__ import annotations

from collections.abc import Iterator
from functools import wraps
from typing import Any

from torch.utils.data import DistributedSampler

from gradgate._probe.events import Listener
from gradgate._probe.hooks import guarded
from gradgate._trace import trace


def _note(sampler: Any) -> None:
    if sampler.shuffle and sampler.num_replicas > 1 and not trace.known("shuffle"):
        trace.fact("shuffle", {"rows": int(sampler.total_size), "seed": int(sampler.seed + sampler.epoch)})


class Samplers(Listener):
    @staticmethod
    def install() -> None:
        kind: Any = DistributedSampler
        iterate = kind.__iter__

        @wraps(iterate)
        def watched_iterate(sampler: Any) -> Iterator[int]:
            if trace.active:
                guarded(_note, sampler)
            indices: Iterator[int] = iterate(sampler)
            return indices

        kind.__iter__ = watched_iterate
