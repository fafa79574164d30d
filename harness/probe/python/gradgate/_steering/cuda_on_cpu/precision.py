"""Autocast and loss scaling, in the precision that the GPU would have had."""

from __future__ import annotations

from functools import wraps
from types import ModuleType
from typing import Any

import torch

from gradgate._steering.cuda_on_cpu.replace import caller, gpu_argument, names_gpu, rebind, with_arguments

_dtype_of = torch.get_autocast_dtype
_is_enabled = torch.is_autocast_enabled


def _active_dtype() -> torch.dtype:
    return _dtype_of("cpu" if _is_enabled("cpu") else "cuda")  # The defaults differ: bf16 and fp16.


def _autocast(given: dict[str, Any]) -> dict[str, Any]:
    if not names_gpu(given["device_type"]):
        return {}
    return {"device_type": "cpu", "dtype": given.get("dtype") or _active_dtype()}


def _answer_for_gpu(name: str, answer: Any) -> None:
    original = getattr(torch, name)

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_of_gpu = names_gpu(args[0] if args else kwargs.get("device_type", "cuda"))
        return answer() if is_of_gpu and caller() != "torch" else original(*args, **kwargs)

    if operator := torch.jit._builtins._find_builtin(original):
        torch.jit._builtins._register_builtin(call, operator)
    setattr(torch, name, call)


def install(_: ModuleType) -> None:
    autocast: Any = torch.autocast
    autocast.__init__ = with_arguments(autocast.__init__, "torch.autocast", _autocast)
    scaler: Any = torch.amp.GradScaler
    scaler.__init__ = with_arguments(
        scaler.__init__, "GradScaler", lambda given: {"device": "cpu"} if names_gpu(given.get("device", "cuda")) else {}
    )
    for name in ("custom_fwd", "custom_bwd"):
        label = f"torch.amp.{name}"
        rebind(torch.amp, name, with_arguments(getattr(torch.amp, name), label, gpu_argument("device_type")))
    _answer_for_gpu("is_autocast_enabled", lambda: _is_enabled("cpu"))
    _answer_for_gpu("get_autocast_dtype", _active_dtype)
    _answer_for_gpu("get_autocast_gpu_dtype", _active_dtype)
