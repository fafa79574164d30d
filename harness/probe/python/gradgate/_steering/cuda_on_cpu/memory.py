"""A GPU's memory, of which none is ever in use."""

from __future__ import annotations

from collections import defaultdict
from types import ModuleType

import torch

from gradgate._steering.cuda_on_cpu.replace import constant, stand_in

TOTAL_BYTES = 80 << 30

_ACTIONS = """
    empty_cache empty_host_cache ipc_collect reset_accumulated_memory_stats reset_max_memory_allocated
    reset_max_memory_cached reset_peak_memory_stats set_per_process_memory_fraction
"""
_AMOUNTS = """
    clock_rate device_memory_used max_memory_allocated max_memory_cached max_memory_reserved memory_allocated
    memory_cached memory_reserved memory_usage power_draw temperature utilization
"""


def install(_: ModuleType) -> None:
    for module in (torch.cuda, getattr(torch, "accelerator", None)):
        for name in _ACTIONS.split():
            stand_in(module, name, constant(None))
        for name in _AMOUNTS.split():
            stand_in(module, name, constant(0))
        for name in ("mem_get_info", "get_memory_info"):
            stand_in(module, name, constant((TOTAL_BYTES, TOTAL_BYTES)))
        stand_in(module, "memory_stats", lambda *_, **__: defaultdict(int))
    stand_in(torch.cuda, "memory_summary", constant(""))
    stand_in(torch.cuda, "memory_snapshot", lambda *_, **__: [])
    for name in ("_record_memory_history", "_dump_snapshot", "_set_allocator_settings"):
        stand_in(torch.cuda.memory, name, constant(None))
