"""The states of the global random generators: torch's, Python's and NumPy's."""

from __future__ import annotations

import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from gradgate._probe.sketch import checksum
from gradgate._trace import trace

# The digests of the script's own host states, while the probe has put others in their place.
set_aside: list[list[int]] = []


def _numpy() -> Any:
    return sys.modules.get("numpy.random")  # NumPy imports it when it is first used.


def torch_states() -> list[Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]


@contextmanager
def torch_kept(other: torch.Generator | None = None) -> Iterator[Callable[[], bool]]:
    """Puts torch's generators back afterwards. Gives a function that says whether they have moved."""
    kept = [torch.default_generator, *([other] if other is not None else [])]
    if torch.cuda.is_initialized():
        kept.append(torch.cuda.default_generators[torch.cuda.current_device()])
    states = [generator.get_state() for generator in kept]
    try:
        yield lambda: not all(torch.equal(generator.get_state(), state) for generator, state in zip(kept, states))
    finally:
        for generator, state in zip(kept, states):
            generator.set_state(state)


def host_states() -> tuple[Any, Any]:
    return random.getstate(), _numpy() and _numpy().get_state()


def restore_host(states: tuple[Any, Any]) -> None:
    random.setstate(states[0])
    if states[1]:
        _numpy().set_state(states[1])


def seed_host(seed: int) -> None:
    random.seed(seed)
    if _numpy():
        _numpy().seed(seed)


def torch_digests() -> list[int]:
    return [checksum(state) for state in torch_states()]


def host_digests() -> list[int]:
    python, numpy = host_states()
    return [hash(python[1]), *([hash((zlib.crc32(numpy[1]), numpy[2]))] if isinstance(numpy, tuple) else [])]


def note_first_draw(state: int) -> None:
    trace.fact("random_state", trace.known("random_state") or f"{state:08x}")


def digests() -> list[int]:
    return [sum(torch_digests()), *host_digests()]


def have_moved(before: list[int], after: list[int]) -> bool:
    """A generator that has only just come to be is left out."""
    return any(earlier != later for earlier, later in zip(before, after))
