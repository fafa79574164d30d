"""Device meshes, on which DTensor, tensor parallelism and FSDP2 place their tensors."""

from __future__ import annotations

from typing import Any

import torch.distributed as dist

from gradgate._steering.cuda_on_cpu.replace import gpu_argument, with_arguments


def _on_cpu(given: dict[str, Any]) -> dict[str, Any]:
    changed = gpu_argument("device_type")(given)
    if isinstance(overrides := given.get("backend_override"), tuple) and changed:
        # Each is a backend and its options. A dimension that is never used may have the backend "fake".
        changed["backend_override"] = tuple(pair if pair[0] == "fake" else (None, None) for pair in overrides)
    return changed


def install(module: Any) -> None:
    mesh = module.DeviceMesh
    mesh.__init__ = with_arguments(mesh.__init__, "device meshes", _on_cpu)
    # A mesh starts the default group if there is none, by a name that it bound before that call was replaced.
    module.init_process_group = lambda *args, **kwargs: dist.init_process_group(*args, **kwargs)
