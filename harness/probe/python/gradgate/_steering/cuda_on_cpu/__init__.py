"""Runs a training that was written for CUDA and NCCL on the CPU and gloo (docs/devices.md). Needs no torch."""

from __future__ import annotations

import sys
from functools import cache, partial
from importlib import import_module

from gradgate._imports import when_imported
from gradgate._trace import trace

# The module to wait for, and the families of calls whose `install` is then given that module.
_FAMILIES = {
    "torch": (
        "inventory",
        "devices",
        "tensors",
        "memory",
        "streams",
        "rng",
        "precision",
        "optimizers",
        "kernels",
        "process_groups",
        "sync_batch_norm",
    ),
    "torch.distributed.device_mesh": ("meshes",),
    "torch.distributed.fsdp": ("fsdp",),
    "torch.nn.attention.flex_attention": ("flex_attention",),
    "torchtitan.trainer": ("torchtitan",),
}


def _install(module: str) -> None:
    for family in _FAMILIES[module]:
        try:
            import_module(f"{__name__}.{family}").install(sys.modules[module])
        except Exception as error:
            trace.fail_with(error)


def _after_torch() -> None:
    for module in _FAMILIES:
        when_imported(module, partial(_install, module))


@cache
def install() -> None:
    """Call it before any library is imported: they bind names to these functions, and keep their answers."""
    when_imported("torch", _after_torch)  # Torch imports some of the others while it is itself only half there.
