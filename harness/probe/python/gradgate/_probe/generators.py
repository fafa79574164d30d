"""The states of the random generators: torch's, Python's and NumPy's, and those that the script made with NumPy."""

from __future__ import annotations

import random
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gradgate._imports import is_installed
from gradgate._probe.hooks import Watch
from gradgate._probe.sketch import checksum
from gradgate._source import frames
from gradgate._trace import trace

TorchStates = list[tuple[torch.Generator, torch.Tensor]]
HostStates = tuple[Any, Any, list[tuple[Any, Any]]]

# The digests of the script's own host states, while the probe has put others in their place.
set_aside: list[list[int]] = []


_own: deque[Any] = deque(maxlen=8)  # The bit generators behind the script's latest calls of `default_rng`.


def on_new_generator(*_: Any, **__: Any) -> Watch:
    made = yield None
    if not is_installed(next(frames()).f_code.co_filename):
        _own.append(made.bit_generator)


def _numpy() -> Any:
    return sys.modules.get("numpy.random")  # NumPy imports it when it is first used.


def _of_gpus() -> list[torch.Generator]:
    """All of them, since a script need not make its GPU the current one. Their states are kept on the host."""
    return [each for kind in (torch.cuda, torch.xpu) if kind.is_initialized() for each in kind.default_generators]


def is_watched(device: torch.device) -> bool:
    return device.type in ("cpu", "cuda", "xpu")


def torch_states(other: torch.Generator | None = None) -> TorchStates:
    kept = [torch.default_generator, *([other] if other is not None else []), *_of_gpus()]
    return [(generator, generator.get_state()) for generator in kept]


def restore_torch(states: TorchStates) -> None:
    for generator, state in states:
        generator.set_state(state)


@contextmanager
def torch_kept(other: torch.Generator | None = None) -> Iterator[Callable[[], bool]]:
    """Puts torch's generators back afterwards. Gives a function that says whether they have moved."""
    states = torch_states(other)
    try:
        yield lambda: not all(torch.equal(generator.get_state(), state) for generator, state in states)
    finally:
        restore_torch(states)


def host_states() -> HostStates:
    return random.getstate(), _numpy() and _numpy().get_state(), [(bits, bits.state) for bits in tuple(_own)]


def restore_host(states: HostStates) -> None:
    random.setstate(states[0])
    if states[1]:
        _numpy().set_state(states[1])
    for bits, state in reversed(states[2]):
        bits.state = state


def seed_host(seed: int) -> None:
    random.seed(seed)
    if _numpy():
        _numpy().seed(seed)
    for bits in tuple(_own):
        bits.state = type(bits)(seed).state


def torch_digests() -> list[int]:
    """The CPU's, and one for all GPUs, which does not tell which of them a rank draws on."""
    of_gpus = [checksum(generator.get_state()) for generator in _of_gpus()]
    return [checksum(torch.get_rng_state()), *([sum(of_gpus) % (1 << 32)] if of_gpus else [])]


def host_digests() -> list[int]:
    """The first is that of the script's own generators."""
    python, numpy, own = host_states()
    of_numpy = [hash((zlib.crc32(numpy[1]), numpy[2]))] if isinstance(numpy, tuple) else []
    return [sum({zlib.crc32(repr(state).encode()) for _, state in own}), hash(python[1]), *of_numpy]


def note_first_draw(state: int) -> None:
    trace.fact("random_state", trace.known("random_state") or f"{state:08x}")


def digests() -> list[int]:
    return [sum(torch_digests()), *host_digests()]


def have_moved(before: list[int], after: list[int]) -> bool:
    """A generator that has only just come to be is left out."""
    return any(earlier != later for earlier, later in zip(before, after))
