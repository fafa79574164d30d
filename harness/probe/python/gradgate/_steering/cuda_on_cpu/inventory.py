"""Tells the training that it has GPUs, while torch itself sees none."""

from __future__ import annotations

import os
from functools import wraps
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from gradgate._steering.cuda_on_cpu.memory import TOTAL_BYTES
from gradgate._steering.cuda_on_cpu.replace import Function, caller, constant, rebind, replaced, stand_in
from gradgate._steering.gpu_count import count_for_caller

# Told of a GPU, these would load its kernels. Each has a way of its own without one.
_KERNEL_LIBRARIES = {"torch", "triton", "deepspeed", "bitsandbytes", "torchao", "xformers", "kernels"}
_NAME = "CPU in place of a GPU"
_CAPABILITY = (8, 0)  # The first with bf16, and the last without the newer kernels' formats.


def gpu_count() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("GRADGATE_GPUS") or 1)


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


def _version(name: str) -> str | None:
    """Stands for `torch.version.cuda`, in a build for the CPU."""
    if name != "cuda":
        raise AttributeError(f"module 'torch.version' has no attribute {name!r}")
    return None if caller() in _KERNEL_LIBRARIES else "12.4"


def install(_: ModuleType) -> None:
    accelerator = getattr(torch, "accelerator", None)
    for module in (torch.cuda, accelerator):
        _answer(module, "is_available", constant(True), constant(False))
        _answer(module, "device_count", lambda: count_for_caller(gpu_count()), constant(0))
    _answer(accelerator, "current_accelerator", constant(torch.device("cuda")), constant(None))
    _answer(torch.backends.cuda, "is_built", constant(True))
    _answer(torch.distributed, "is_nccl_available", constant(True))
    _answer(torch._utils, "_get_available_device_type", constant("cuda"))
    for name in ("is_bf16_supported", "is_tf32_supported", "can_device_access_peer"):
        stand_in(torch.cuda, name, constant(True))
    stand_in(torch.cuda, "get_device_name", constant(_NAME))
    stand_in(torch.cuda, "get_device_capability", constant(_CAPABILITY))
    stand_in(torch.cuda, "get_device_properties", _properties)
    if torch.version.cuda is None:
        del torch.version.cuda
        vars(torch.version)["__getattr__"] = _version
    stand_in(torch.cuda.nccl, "version", constant((2, 21, 5)))
