"""bitsandbytes. A frozen 4-bit weight may be stored in a tensor of floats, whose elements are then no numbers."""

from __future__ import annotations

from types import ModuleType

from torch.nn import Module

from gradgate._probe.weights import Weight, resolvers


def install(modules: ModuleType) -> None:
    def hide_packed(module: Module) -> dict[str, Weight | None]:
        tensors = vars(module).get("_parameters", {})
        packed = [name for name, tensor in tensors.items() if isinstance(tensor, modules.Params4bit)]
        # FSDP puts a shard of its own class in the weight's place.
        return dict.fromkeys(["weight"] if isinstance(module, modules.Linear4bit) else packed)

    resolvers.append(hide_packed)
