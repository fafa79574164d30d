"""FSDP, whose first version refuses the CPU unless it is named, and whose second may ask for a sum that gloo lacks."""

from __future__ import annotations

from functools import wraps
from typing import Any

from gradgate._steering.cuda_on_cpu.replace import CPU, replaced, with_arguments


def install(fsdp: Any) -> None:
    first = fsdp.FullyShardedDataParallel
    first.__init__ = with_arguments(
        first.__init__, "FSDP's device_id", lambda given: {} if given.get("device_id") == CPU else {"device_id": CPU}
    )

    second: Any = getattr(fsdp, "FSDPModule", None)
    if not hasattr(second, "set_force_sum_reduction_for_comms"):
        return
    set_factor = second.set_gradient_divide_factor

    @wraps(set_factor)
    def divide_apart(self: Any, factor: float) -> None:
        replaced("ReduceOp.PREMUL_SUM")
        set_factor(self, factor)
        self.set_force_sum_reduction_for_comms(True)

    second.set_gradient_divide_factor = divide_apart
