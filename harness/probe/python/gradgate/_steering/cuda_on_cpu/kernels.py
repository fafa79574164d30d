"""The choice of kernels: those of attention, those that torch.compile writes, and CUDA graphs of whole modules."""

from __future__ import annotations

from functools import wraps
from types import ModuleType
from typing import Any

import torch

from gradgate._steering.cuda_on_cpu.replace import replaced, stand_in


def _keep_plain_attention() -> None:
    """A training may allow only kernels that the CPU lacks."""
    allow = torch._C._set_sdp_use_math

    def always(enabled: bool) -> None:
        if not enabled:
            replaced("the choice of an attention kernel")
        allow(True)

    torch._C._set_sdp_use_math = always  # type: ignore[assignment]


def _compile_without_inductor() -> None:
    """Its C++ would say nothing of the Triton that a GPU gets, and would take a minute a rank to build."""
    original = torch.compile

    @wraps(original)
    def compile_(model: Any = None, **options: Any) -> Any:
        if options.get("backend") in (None, "inductor", "cudagraphs") and not options.get("disable"):
            replaced("torch.compile's kernels")
            options.update(backend="aot_eager", mode=None, options=None)
        # On the CPU these are a few plain calls, which take far longer to compile than to run.
        if getattr(model, "__module__", None) == "torch.nn.attention.flex_attention":
            return model
        return original(model, **options)

    torch.compile = compile_


def install(_: ModuleType) -> None:
    _keep_plain_attention()
    _compile_without_inductor()
    stand_in(torch.cuda, "make_graphed_callables", lambda callables, *_, **__: callables)
