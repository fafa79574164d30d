"""Accelerate, which on a CPU drops DeepSpeed and FSDP without a word. The cell would pass, and have tested neither."""

from __future__ import annotations

import os
from types import ModuleType
from typing import Any

from gradgate._probe.hooks import Watch, watch
from gradgate._trace import CannotProbeError


def _new_state(state: Any, *_: Any, **__: Any) -> Watch:
    yield None
    for plugin in ("DeepSpeed", "FSDP"):
        is_asked_for = os.environ.get(f"ACCELERATE_USE_{plugin.upper()}", "").lower() == "true"
        if is_asked_for and state.distributed_type == "MULTI_CPU":
            raise CannotProbeError(
                f"Accelerate was asked for {plugin}, but runs plain DDP because it was also told to use the CPU. "
                'Put ACCELERATE_USE_CPU: "false" under `subject.env`'
            )


def install(state: ModuleType) -> None:
    watch(state.AcceleratorState, "__init__", _new_state)
