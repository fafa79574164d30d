"""What the judge must know of a training to choose its thresholds."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from gradgate._probe.sketch import DTYPES
from gradgate._probe.weights import local_part

_FINEST_FIRST = ("fp64", "fp32", "tf32", "fp16", "bf16")
_LIBRARIES = ("torch", "transformers", "accelerate", "deepspeed", "lightning", "pytorch_lightning", "peft", "ray")


def versions() -> dict[str, str]:
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    return {"python": sys.version.split()[0], **{name: str(version) for name, version in loaded.items() if version}}


def autocast_precisions() -> set[str]:
    """Autocast that is on now, or that Accelerate turns on inside the model, where a compiled graph would hide it."""
    found = {DTYPES[torch.get_autocast_dtype(kind)] for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)}
    state = getattr(sys.modules.get("accelerate.state"), "AcceleratorState", None)
    return found | ({getattr(state, "_shared_state", {}).get("_mixed_precision", "")} & {"fp16", "bf16"})


def _allows_tf32(backend: Any, legacy: Any) -> bool:
    precision = getattr(backend, "fp32_precision", None)  # Reading the older flag raises once this one is in use.
    return bool(legacy.allow_tf32 if precision is None else precision == "tf32")


def graph_precisions(outputs: Iterable[Tensor]) -> set[str]:
    """The types of all that autograd recorded, which shows every cast, whoever made it."""
    found: set[str] = set()
    waiting: list[Any] = [output.grad_fn for output in outputs if output.grad_fn is not None]
    on_gpu = any(output.is_cuda for output in outputs)
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        found.update(DTYPES[entry.dtype] for entry in getattr(node, "_input_metadata", ()) if entry.dtype in DTYPES)
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                waiting.append(following)
    if on_gpu and "fp32" in found and torch.cuda.get_device_capability()[0] >= 8:
        matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
        convolves = any(node.name().startswith(("Convolution", "Cudnn")) for node in seen)
        if _allows_tf32(matmul, matmul) or (convolves and _allows_tf32(getattr(cudnn, "conv", None), cudnn)):
            found.add("tf32")
    return found


def coarsest(precisions: Iterable[str]) -> str:
    return max(precisions, key=_FINEST_FIRST.index)


def innermost(optimizer: Any) -> Any:
    for name in ("optim", "optimizer"):  # ZeroRedundancyOptimizer's name for it, and everyone else's.
        inner = vars(optimizer).get(name)
        if isinstance(inner, torch.optim.Optimizer):
            return innermost(inner)
    return optimizer


def is_adaptive(optimizer: Any) -> bool:
    return not isinstance(innermost(optimizer), (torch.optim.SGD, torch.optim.ASGD))


def state_bytes(optimizer: Any) -> int:
    states = [state for state in getattr(innermost(optimizer), "state", {}).values() if isinstance(state, dict)]
    tensors = [value for state in states for value in state.values() if isinstance(value, Tensor)]
    return sum(local_part(tensor).nbytes for tensor in tensors if tensor.layout == torch.strided)
