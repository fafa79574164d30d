"""A GPU's random numbers, which come from the CPU's generator."""

from __future__ import annotations

from functools import wraps
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gradgate._steering.cuda_on_cpu.inventory import gpu_count
from gradgate._steering.cuda_on_cpu.replace import caller, constant, stand_in


class _Generators:
    def __len__(self) -> int:
        return gpu_count()

    def __getitem__(self, index: int) -> torch.Generator:
        if index >= gpu_count():
            raise IndexError(index)
        return torch.default_generator


def _seed(seed: int) -> None:
    if caller() != "torch":  # `torch.manual_seed` calls this, and seeds the CPU itself.
        torch.default_generator.manual_seed(int(seed))


def _set_state(new_state: Tensor, device: Any = None) -> None:
    if new_state.shape == torch.get_rng_state().shape:  # A real GPU's, from a checkpoint, means nothing here.
        torch.set_rng_state(new_state)


def _set_states(new_states: list[Tensor]) -> None:
    for state in new_states:
        _set_state(state)


def install(_: ModuleType) -> None:
    cuda: Any = torch.cuda
    for suffix in ("", "_all"):
        stand_in(cuda, f"manual_seed{suffix}", _seed)
        stand_in(cuda, f"seed{suffix}", constant(None))
    stand_in(cuda, "initial_seed", torch.initial_seed)
    stand_in(cuda, "get_rng_state", lambda device=None: torch.get_rng_state())
    stand_in(cuda, "get_rng_state_all", lambda: [torch.get_rng_state() for _ in range(gpu_count())])
    stand_in(cuda, "set_rng_state", _set_state)
    stand_in(cuda, "set_rng_state_all", _set_states)
    cuda.default_generators = _Generators()

    # Megatron and DeepSpeed set the generator's state through this. Torch's own calls wait for CUDA for ever.
    cuda._lazy_call = wraps(cuda._lazy_call)(lambda action, **_: None if caller() == "torch" else action())
