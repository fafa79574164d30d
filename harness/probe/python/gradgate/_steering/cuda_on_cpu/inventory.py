"""Tells the training that it has GPUs, while torch itself sees none."""

from __future__ import annotations

import dis
import os
import sys
from functools import wraps
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from gradgate import _device_facts
from gradgate._imports import is_installed
from gradgate._settings import settings
from gradgate._steering.cuda_on_cpu.memory import TOTAL_BYTES
from gradgate._steering.cuda_on_cpu.replace import Function, caller, constant, rebind, replaced, stand_in

# Told of a GPU, these would load its kernels. Each has a way of its own without one.
_KERNEL_LIBRARIES = {"torch", "triton", "deepspeed", "bitsandbytes", "torchao", "xformers", "kernels"}
_FULL_NODE = 8
_NAME = "CPU in place of a GPU"
_CAPABILITY = (8, 0)  # The first with bf16, and the last without the newer kernels' formats.


class _Count(int):
    """One GPU for each rank, which passes a guard such as `device_count() >= 2` even in the one-rank reference."""

    def _compared(self) -> int:
        frame = sys._getframe(2)
        is_written_out = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "COMPARE_OP"  # Not so inside `min`.
        return max(int(self), _FULL_NODE) if is_written_out else int(self)

    def __lt__(self, other: int) -> bool:
        return self._compared() < other

    def __le__(self, other: int) -> bool:
        return self._compared() <= other

    def __gt__(self, other: int) -> bool:
        return self._compared() > other

    def __ge__(self, other: int) -> bool:
        return self._compared() >= other

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


def gpu_count() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE") or settings().world_size)


def _count() -> int:
    # A library that compares the count goes on to use that many.
    in_library = is_installed(next(_device_facts.callers()).f_code.co_filename)
    return gpu_count() if in_library else _Count(gpu_count())


def _answer(module: Any, name: str, to_training: Function, to_torch: Function | None = None) -> None:
    if not hasattr(module, name):
        return
    original = getattr(module, name)

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or caller() in _KERNEL_LIBRARIES:
            return (to_torch or original)(*args, **kwargs)
        replaced(f"{module.__name__}.{name}")
        return to_training()

    rebind(module, name, call)


def _properties(*_: Any, **__: Any) -> SimpleNamespace:
    major, minor = _CAPABILITY
    sizes = {"total_memory": TOTAL_BYTES, "multi_processor_count": 108, "warp_size": 32, "L2_cache_size": 40 << 20}
    return SimpleNamespace(name=_NAME, major=major, minor=minor, is_integrated=0, gcnArchName=_NAME, uuid="", **sizes)


def install(_: ModuleType) -> None:
    accelerator = getattr(torch, "accelerator", None)
    for module in (torch.cuda, accelerator):
        _answer(module, "is_available", constant(True), constant(False))
        _answer(module, "device_count", _count, constant(0))
    _answer(accelerator, "current_accelerator", constant(torch.device("cuda")), constant(None))
    _answer(torch.backends.cuda, "is_built", constant(True))
    _answer(torch.distributed, "is_nccl_available", constant(True))
    _answer(torch._utils, "_get_available_device_type", constant("cuda"))
    for name in ("is_bf16_supported", "is_tf32_supported", "can_device_access_peer"):
        stand_in(torch.cuda, name, constant(True))
    stand_in(torch.cuda, "get_device_name", constant(_NAME))
    stand_in(torch.cuda, "get_device_capability", constant(_CAPABILITY))
    stand_in(torch.cuda, "get_device_properties", _properties)
    stand_in(torch.cuda.nccl, "version", constant((2, 21, 5)))
