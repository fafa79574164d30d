"""Random draws that do not depend on the layout.

A draw changes with the step and along its last axis, and is the same for every row. Dropout and stochastic depth keep
every element, and still scale it: their rate shows in the result, and no gradient is cut off. Under `neutralize` they
do not scale it either, and so are off.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gradgate._probe import generators
from gradgate._probe.hooks import guarded, is_probing
from gradgate._probe.loaders import is_fetching
from gradgate._probe.modes import is_being_compiled
from gradgate._probe.noise import note_unpinnable
from gradgate._probe.weights import local_part
from gradgate._settings import settings
from gradgate._source import calling_line
from gradgate._trace import trace

Arguments = dict[str, Any]

FACTORIES = ("rand", "randn", "randint", "randperm")
_DRAWS_A_SEED = 4096  # A loop that draws until it likes the result must come to an end.


def _local(value: Any) -> Any:
    return local_part(value) if isinstance(value, Tensor) else value


def _integers(uniform: Tensor, given: Arguments) -> Tensor:
    low, high = (_local(given.get(one, given.get(other))) for one, other in (("low", "from"), ("high", "to")))
    low, high = 0 if low is None else low, 2 if high is None else high
    result: Tensor = low + (uniform * (high - low)).floor()
    return result


def _between(uniform: Tensor, given: Arguments) -> Tensor:
    result: Tensor = given.get("from", 0) + uniform * (given.get("to", 1) - given.get("from", 0))
    return result


def _normal(uniform: Tensor, given: Arguments) -> Tensor:
    result: Tensor = _local(given.get("mean", 0)) + _local(given.get("std", 1)) * torch.special.ndtri(uniform)
    return result


def _bernoulli(uniform: Tensor, given: Arguments) -> Tensor:
    result: Tensor = uniform < _local(given.get("p", given["self"]))
    return result


# Each turns numbers that are uniform between 0 and 1 into those of its operator.
DISTRIBUTIONS: dict[str, Callable[[Tensor, Arguments], Tensor]] = {
    "rand": _between,
    "uniform": _between,
    "randn": _normal,
    "normal": _normal,
    "randint": _integers,
    "random": _integers,
    "bernoulli": _bernoulli,
    "exponential": lambda uniform, given: -uniform.log() / given["lambd"],
    "log_normal": lambda uniform, given: _normal(uniform, given).exp(),
    "randperm": lambda uniform, given: uniform.argsort(),
}


def _sets_up(operator: Any) -> bool:
    """This one makes the state of cuDNN's recurrent dropout. It draws nothing, and asserts a rate above 0."""
    return "_cudnn_init_dropout_state" in str(operator)


@cache
def _rate_of(operator: Any) -> tuple[int, str] | None:
    """Fused attention and recurrent kernels draw their masks out of sight, so their dropout is turned off."""
    arguments = () if _sets_up(operator) else getattr(getattr(operator, "_schema", None), "arguments", ())
    rates = (
        (n, a.name) for n, a in enumerate(arguments) if a.name in ("dropout_p", "dropout") and str(a.type) == "float"
    )
    return next(rates, None)


@cache
def drawing_name(operator: Any) -> str:
    if torch.Tag.nondeterministic_seeded not in getattr(operator, "tags", ()) or _sets_up(operator):
        return ""
    name: str = operator.overloadpacket.__name__
    return name.rstrip("_").removesuffix("_functional").removesuffix("_like")


def named_arguments(operator: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
    arguments = operator._schema.arguments
    defaults = {a.name: a.default_value for a in arguments if a.has_default_value()}
    return {**defaults, **{a.name: value for a, value in zip(arguments, args)}, **kwargs}


def _is_drawn_unseen(name: str, result: Any) -> bool:
    """A DTensor may draw from a state of its own, and so does a device such as XLA's."""
    made = result[0] if name == "native_dropout" else result
    is_known = name in DISTRIBUTIONS or name in ("native_dropout", "multinomial")
    return is_known and (hasattr(made, "device_mesh") or not generators.is_watched(made.device))


class FixedDraws(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.step = 0
        self.draws = 0
        self.spares_new_tensors = False
        self.has_let_through = False
        self.widths: set[tuple[str, int]] = set()  # Of the draws that vary along their last axis, each with its line.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, rate = drawing_name(func), _rate_of(func)
        if not (name or rate):
            return func(*args, **kwargs)
        is_spared = self.spares_new_tensors and func.overloadpacket.__name__ in FACTORIES
        if is_spared or is_fetching() or is_probing() or is_being_compiled():
            self.has_let_through |= is_spared or is_fetching()
            return func(*args, **kwargs)
        if rate is not None:
            index, key = rate
            if index < len(args):
                return func(*args[:index], 0.0, *args[index + 1 :], **kwargs)
            return func(*args, **({**kwargs, key: 0.0} if key in kwargs else kwargs))
        given = named_arguments(func, args, kwargs)
        with generators.torch_kept(given.get("generator")) as has_drawn:
            result = func(*args, **kwargs)
            is_random = has_drawn()
        if is_random or _is_drawn_unseen(name, result):
            guarded(self._overwrite, name, given, result)
        return result

    def _overwrite(self, name: str, given: Arguments, result: Any) -> None:
        if not trace.known("random_state"):
            generators.note_first_draw(generators.torch_digests()[-1])
        if name == "native_dropout":
            scale = 1 / (1 - given["p"]) if given["p"] < 1 else 0
            local_part(result[0]).copy_(local_part(given["input"]) * (1 if settings().neutralize else scale))
            local_part(result[1]).fill_(True)
        elif name == "bernoulli" and isinstance(given.get("p"), float) and given["p"] >= 0.5:
            is_off = settings().neutralize and result.is_floating_point()
            local_part(result).fill_(given["p"] if is_off else 1)  # Dropout goes on to divide by that.
        elif name == "multinomial":
            local_part(result).copy_(
                self._choices(local_part(given["self"]), given["num_samples"], given["replacement"])
            )
        elif name in DISTRIBUTIONS:
            target = local_part(result)
            uniform = self._uniform(target.shape[-1] if target.dim() > 1 or name == "randperm" else None, target)
            target.copy_(DISTRIBUTIONS[name](uniform, given))
        else:
            note_unpinnable(f"a random draw by {name.lstrip('_')}", calling_line())

    def _choices(self, weights: Tensor, count: int, replacement: bool) -> Tensor:
        if not replacement or count == 1:
            return (weights / -self._uniform(weights.shape[-1], weights).log()).topk(count).indices
        sums = weights.double().cumsum(-1)
        return torch.searchsorted(sums, self._uniform(count, weights) * sums[..., -1:])

    def _uniform(self, width: int | None, beside: Tensor) -> Tensor:
        """With no width, one number: the only axis of a vector is most often that of the rows."""
        self.draws += 1
        generator = torch.Generator("cpu").manual_seed(self.step + (self.draws // _DRAWS_A_SEED << 20))
        numbers = torch.rand(1 if width is None else width, generator=generator, dtype=torch.float64, device="cpu")
        if width is not None:
            self.widths.add((calling_line(), width))
        return (numbers[0] if width is None else numbers).clamp(1e-4, 1 - 1e-4).to(beside.device)
