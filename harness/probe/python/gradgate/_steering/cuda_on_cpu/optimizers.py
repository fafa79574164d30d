"""Optimizers. The fused ones have CPU kernels of their own, but none can be captured in a CUDA graph."""

from __future__ import annotations

from functools import wraps
from types import ModuleType
from typing import Any

import torch

from gradgate._steering.cuda_on_cpu.replace import replaced


def install(_: ModuleType) -> None:
    optimizer: Any = torch.optim.Optimizer
    add = optimizer.add_param_group

    @wraps(add)
    def add_param_group(self: Any, param_group: dict[str, Any]) -> None:
        add(self, param_group)
        group = self.param_groups[-1]
        if group.get("fused"):
            replaced("fused optimizers")
        if group.get("capturable"):
            replaced("capturable optimizers")
            group["capturable"] = False

    optimizer.add_param_group = add_param_group
