"""Finds the user's models, and names their parameters as they are named without any wrapper."""

from __future__ import annotations

import gc
import inspect
from collections.abc import Iterator

from torch import Tensor
from torch.nn import Module

from gradgate._probe.walks import instances
from gradgate._probe.weights import Weight, resolvers

# Where DDP, DeepSpeed, FSDP, activation checkpointing, torch.compile and Lightning Fabric keep what they wrap.
_WRAPPED = {"module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_orig_mod", "_forward_module"}


def _children(module: Module) -> dict[str, Module]:
    return {name: child for name, child in vars(module).get("_modules", {}).items() if child is not None}


def unwrapped(module: Module) -> Module:
    children = _children(module)
    inner = [child for name, child in children.items() if name in _WRAPPED]
    if inner and ("module" not in children or (len(children) == 1 and not module._parameters)):
        return unwrapped(inner[0])
    return module


def named_modules(root: Module, prefix: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Module]]:
    """Each module once, with the prefix of its parameters' names."""
    seen = set() if seen is None else seen
    module = unwrapped(root)
    if id(module) not in seen:
        seen.add(id(module))
        yield prefix, module
        for name, child in _children(module).items():
            yield from named_modules(child, f"{prefix}{name}.", seen)


def named_weights(root: Module) -> dict[str, Weight]:
    """A tied weight appears once, under its first name."""
    weights: dict[str, Weight] = {}
    seen: set[int] = set()
    for prefix, module in named_modules(root):
        tensors = vars(module).get("_parameters", {})
        own = {name: None if tensor is None else Weight(tensor) for name, tensor in tensors.items()}
        resolved = [entry for resolve in resolvers for entry in resolve(module).items()]
        own.update(sorted(resolved, key=lambda entry: entry[1] is None))  # What one framework hides stays hidden.
        for name, weight in own.items():
            if weight is not None and weight.identity not in seen:
                seen.add(weight.identity)
                weights[prefix + name] = weight
    return weights


def class_name(module: Module) -> str:
    kind = type(module)
    if kind.__bases__[0].__name__ == "FSDPModule":  # FSDP2 gives the module a class of its own.
        kind = kind.__bases__[-1]
    return kind.__name__


def has_weights(module: Module) -> bool:
    return next(module.parameters(), None) is not None


def is_in_training_mode(module: Module) -> bool:
    """Asks the parts that learn: a wrapper has a mode of its own, which says nothing of the model in it."""
    modes = (
        m.training for m in module.modules() if any(w is not None and w.requires_grad for w in m._parameters.values())
    )
    first = next(modes, None)
    return unwrapped(module).training if first is None else first or any(modes)


def outermost_modules(called: Module | None) -> list[Module]:
    """The modules that are part of no other. A script may call a method of its model, so the call does not tell."""
    modules = [unwrapped(module) for module in ([called] if called is not None else []) + instances(Module)]
    parts = {id(unwrapped(child)) for module in modules for child in _children(module).values()}
    return list({id(module): module for module in modules if id(module) not in parts}.values())


def find_models(held: list[Tensor], called: Module | None) -> list[Module]:
    """The models that own the tensors that optimizers hold, in the order of those tensors."""
    if called is None or not any(module is unwrapped(called) for module in outermost_modules(called)):
        gc.collect()  # A discarded parent must not decide the names.
    numbers = {id(tensor): number for number, tensor in enumerate(held)}
    found = []
    for module in outermost_modules(called):
        own = [numbers.pop(id(w.tensor)) for w in named_weights(module).values() if id(w.tensor) in numbers]
        if own:
            found.append((min(own), module))
    return [module for _, module in sorted(found, key=lambda item: item[0])]


class Inventory:
    """The weights that the trace follows, by name."""

    def __init__(self) -> None:
        self.models: list[tuple[str, Module]] = []  # Each with the prefix of its names.
        self.weights: dict[str, Weight] = {}
        self.tensors: set[int] = set()
        self.is_indirect = False  # The optimizers hold copies or shards that the script made itself.
        self.padding: set[int] = set()  # The tokens that may pad a row.
        self._parts: set[int] = set()
        self._searched: set[int] = set()
        self._loose = 0

    def begin(self, held: list[Tensor], called: Module | None) -> None:
        models = find_models(held, called)
        if called is not None and not models:
            self.is_indirect, models = True, [unwrapped(called)]
        self._add_models(models)

    def adopt(self, held: list[Tensor]) -> dict[str, Weight]:
        """Follows what an optimizer has gained since the training began, and tensors that belong to no module."""
        new = [tensor for tensor in held if id(tensor) not in self.tensors and id(tensor) not in self._searched]
        if not new or self.is_indirect:
            return {}
        self._searched.update(map(id, new))
        weights = self._add_models(find_models(new, None))
        return weights | self._add_loose([tensor for tensor in new if id(tensor) not in self.tensors])

    def ties(self) -> dict[str, str]:
        """For each further name of a weight, its first."""
        first = {id(weight.tensor): name for name, weight in self.weights.items()}
        parts = (entry for prefix, model in self.models for entry in named_modules(model, prefix))
        named = (
            (start + name, held) for start, part in parts for name, held in vars(part).get("_parameters", {}).items()
        )
        return {name: first[id(held)] for name, held in named if first.get(id(held), name) != name}

    def includes(self, module: Module) -> bool:
        """Whether a module is one that trains, or a part of one. A teacher is not."""
        return id(unwrapped(module)) in self._parts

    def updated_through(self, held: set[int]) -> dict[str, Weight]:
        """The weights that an optimizer updates, by the identities of the tensors that it holds."""
        return {name: w for name, w in self.weights.items() if self.is_indirect or id(w.tensor) in held}

    def _add_models(self, models: list[Module]) -> dict[str, Weight]:
        """One model keeps its own names. With several, each name starts with its model's class."""
        added: dict[str, Weight] = {}
        for model in models:
            prefix = next((prefix for prefix, known in self.models if known is model), None)
            if prefix is None:
                twins = sum(class_name(known) == class_name(model) for _, known in self.models)
                prefix = f"{class_name(model)}{f'#{twins + 1}' if twins else ''}."
                prefix = prefix if self.models or len(models) > 1 else ""
                self.models.append((prefix, model))
            named = {prefix + name: weight for name, weight in named_weights(model).items()}
            added.update(self._add(named))
        indices = (getattr(module, "padding_idx", None) for _, module in self.modules())
        self.padding = {index for index in indices if isinstance(index, int)}
        self._parts = {id(module) for _, module in self.modules()}
        return added

    def _add_loose(self, tensors: list[Tensor]) -> dict[str, Weight]:
        """Tensors that belong to no module are numbered in the optimizer's order."""
        first, self._loose = self._loose, self._loose + len(tensors)
        return self._add({f"parameter#{first + n + 1}": Weight(tensor) for n, tensor in enumerate(tensors)})

    def _add(self, named: dict[str, Weight]) -> dict[str, Weight]:
        followed = {id(weight.tensor) for weight in self.weights.values()}
        new = {name: weight for name, weight in named.items() if id(weight.tensor) not in followed}
        first_seen = {name: weight for name, weight in new.items() if name not in self.weights}
        self.weights.update(new)
        # An optimizer may also hold a frozen weight that an adapter hides, such as a packed one.
        frozen = (tensor for _, model in self.models for tensor in model.parameters() if not tensor.requires_grad)
        self.tensors = {id(weight.tensor) for weight in self.weights.values()} | set(map(id, frozen))
        return first_seen

    def modules(self) -> Iterator[tuple[str, Module]]:
        for prefix, model in self.models:
            for name, module in named_modules(model, prefix):
                yield name.rstrip(".") or class_name(module), module


def positional_names(module: Module) -> list[str]:
    """Those of the parameters of its `forward` that may be given in order."""
    try:
        parameters = inspect.signature(unwrapped(module).forward).parameters.values()
    except (AttributeError, TypeError, ValueError):  # A script module has no signature.
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
