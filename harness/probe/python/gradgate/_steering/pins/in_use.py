"""Records or replaces the rows of one pass where they are used: in the call of the model, and in the loss around it.

This is for rows that have no source to be replaced at, or that the loop has changed at random since. From the call
until the backward pass, a tensor with rows is replaced when the script first computes with it, unless it was itself
computed from the model's result or from rows that were replaced. Where both runs have made it from the same rows and
draws, it is replaced only if that removes no more than round-off.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from gradgate._probe.batches import leaves
from gradgate._probe.hooks import Arguments, guarded, is_probing
from gradgate._probe.loaders import is_fetching
from gradgate._probe.modes import function_switch
from gradgate._source import users_line
from gradgate._steering.pins.cutting import Cutter
from gradgate._steering.pins.fixed_draws import FACTORIES
from gradgate._steering.pins.groups import is_model_parallel
from gradgate._steering.pins.stream import Part
from gradgate._steering.pins.trees import copied, plain

Doubt = tuple[str, str]  # What could not be replaced, and where.

CALL = "call"
_SMALL = 4096
_SUMS_ROUND_OFF = 1e-5  # In fp32, as when a frozen encoder is given another batch size.
_INDEXING = ("__getitem__", "narrow", "select", "chunk", "split", "unbind", "index_select", "tensor_split")
_ASKING = "__get__ __len__ size dim numel is_floating_point item __format__ __repr__ backward".split()  # noqa: SIM905
_SCALING = ("mul", "div", "true_divide", "truediv", "idiv", "imul", "itruediv", "rmul")


def _all_tensors(value: object) -> list[Tensor]:
    return [tensor for _, tensor in leaves(value)]


def _as_tree(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Any, Any]:
    return dict([*enumerate(args), *kwargs.items()])


def _as_arguments(tree: dict[Any, Any]) -> Arguments:
    by_name = {key: value for key, value in tree.items() if isinstance(key, str)}
    return tuple(tree[n] for n in range(len(tree) - len(by_name))), by_name


def _follows_the_layout(own: float, recorded: float) -> bool:
    """A factor such as 1 / accumulation. Any other that differs was computed from the script's own rows or draws."""
    ratio = max(abs(own), abs(recorded)) / max(min(abs(own), abs(recorded)), 1e-300)
    return own == recorded or (math.isfinite(ratio) and math.isclose(ratio, round(ratio), rel_tol=1e-6))


def _is_round_off_apart(own: Tensor, given: Tensor) -> bool:
    """An equal tensor stays too, so that a followed step sees how it was made."""
    if own.shape != given.shape or not own.is_floating_point():
        return False
    distance = (own.double() - given.double()).norm()
    return bool(0 < distance <= max(2 * torch.finfo(own.dtype).eps, _SUMS_ROUND_OFF) * given.double().norm())


class _Use(Cutter):
    """One operation's arguments."""

    def __init__(self, rows: RowsInUse, name: str, meets_the_model: bool, may_replace: bool) -> None:
        super().__init__(rows.count)
        self._rows, self._name, self._meets_the_model, self._may_replace = rows, name, meets_the_model, may_replace

    def is_list_of_rows(self, own: Any, parts: list[Part]) -> bool:
        is_own = not any(map(self._rows.follows, _all_tensors(own)))
        return self._name == CALL and is_own and super().is_list_of_rows(own, parts)

    def leave_scalar(self, own: Any, parts: list[Part], name: object) -> None:
        recorded = parts[0].value
        if not (self._meets_the_model and self._name.strip("_") in _SCALING):
            return
        if (
            isinstance(own, (int, float))
            and isinstance(recorded, (int, float))
            and not _follows_the_layout(own, recorded)
        ):
            self.doubts.append("a factor of the loss was computed before the rows could be replaced")

    def fill_tensor(self, own: Any, tensor: Tensor, parts: list[Part], name: object) -> Any:
        if (known := self._rows.replacement(own)) is not None:
            return known
        recorded = parts[0].value
        if self._rows.follows(tensor) or not self._may_replace or not isinstance(recorded, Tensor):
            return own
        if tensor.dim() == recorded.dim() == 0:
            if self._meets_the_model and not _follows_the_layout(float(tensor), float(recorded)):
                self.doubts.append("a factor of the loss was computed before the rows could be replaced")
            return own
        if not self._meets_the_model and self.row_axis(tensor, parts) is None:
            return own
        given = super().fill_tensor(own, tensor, parts, name)
        if given is own or not isinstance(own, Tensor):
            return given
        if self._rows.keeps_differences and not _is_round_off_apart(own, given):
            given = own
        self._rows.replace(own, given)
        return given

    def row_axis(self, own: Tensor, parts: list[Part]) -> int | None:
        axis = super().row_axis(own, parts)
        if axis is None:
            return None
        others = own.shape[:axis] + own.shape[axis + 1 :]
        if is_model_parallel() and others != parts[0].value.shape[:axis] + parts[0].value.shape[axis + 1 :]:
            return None  # The rank may hold only a part of each row.
        # On its way to the model a tensor may still hold other batches too, and have the right length by chance.
        return axis if self._meets_the_model or (axis == 0 and len(own) == self.own_rows) else None


class RowsInUse(TorchFunctionMode):
    def __init__(self) -> None:
        self._switch = function_switch(self)
        self.start(0, 0, None)

    def start(self, count: int, elements: int, parts: list[Part] | None, *, keeps_differences: bool = False) -> None:
        """A pass with `count` rows of so many elements each. With no parts, it is recorded."""
        self.count, self._elements, self._parts = count, elements, parts
        self.keeps_differences = keeps_differences
        self.has_drawn = False  # After the call, where no pin reaches.
        self.recorded: dict[str, Any] = {}
        self.doubts: list[Doubt] = []
        self._in_doubt: Any = WeakIdKeyDictionary()  # A tally for the log may never meet anything that is trained.
        self._latest_doubt: Doubt | None = None
        self._uses: Counter[str] = Counter()
        self._is_computed: Any = WeakIdKeyDictionary()  # True from the model's result, false from replaced rows.
        self._replaced: dict[int, tuple[Tensor, Tensor]] = {}
        self._copies: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}
        self._is_on = False

    def turn(self, on: bool) -> None:
        self._is_on = on
        self._switch.turn(on)

    def follows(self, tensor: Tensor) -> bool:
        return tensor.requires_grad or tensor in self._is_computed

    def is_new(self, tensor: Tensor) -> bool:
        return not self.follows(tensor) and id(tensor) not in self._replaced

    def expects_another_call(self) -> bool:
        return self._parts is None or f"{CALL}#{self._uses[CALL] + 1}" in self._parts[0].value

    def replacement(self, own: object) -> Tensor | None:
        return self._replaced.get(id(own), (None, None))[1]

    def replace(self, own: Tensor, given: Tensor) -> None:
        self._replaced[id(own)] = own, given
        self._is_computed[given] = False

    def mark(self, result: object, *, computed: bool) -> None:
        for tensor in _all_tensors(result):
            self._is_computed[tensor] = computed or self._is_computed.get(tensor, False)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Arguments, Arguments | None]:
        """What the model is to be given, and what the reference's was if that may differ."""
        given = self._use(CALL, args, kwargs)
        if not self.keeps_differences or self._parts is None:
            return given, None
        parts = [part.of(part.value.get(f"{CALL}#{self._uses[CALL]}")) for part in self._parts]
        return given, _as_arguments(Cutter(self.count).fill(_as_tree(args, kwargs), parts))

    def _use(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], *, may_replace: bool = True) -> Arguments:
        tree = _as_tree(args, kwargs)
        found = _all_tensors(tree)
        computed = [tensor for tensor in found if tensor.requires_grad or self._is_computed.get(tensor)]
        if name != CALL and len(computed) == len(found) and name.strip("_") not in _SCALING:
            return args, kwargs
        self._uses[name] += 1
        key = f"{name}#{self._uses[name]}"
        if self._parts is None:
            if may_replace:
                self.recorded[key] = plain(tree, self._copy)
            for tensor in found if name == CALL else ():
                self._is_computed.setdefault(tensor, tensor.requires_grad)
            return args, kwargs
        if name in _INDEXING and not any(map(self.follows, found)):
            may_replace = False  # The script is still picking its own rows, so their turn comes later.
        use = _Use(self, name, name == CALL or bool(computed), may_replace)
        tree = use.fill(tree, [part.of(part.value.get(key)) for part in self._parts])
        doubts = [(doubt, users_line()) for doubt in use.doubts if not self.keeps_differences]
        if name == CALL:
            self.doubts += doubts + self._doubts_of(found)
        else:
            self._latest_doubt = next(iter(doubts), None)
        return _as_arguments(tree)

    def _copy(self, tensor: Tensor) -> Tensor | None:
        if tensor.requires_grad or self._is_computed.get(tensor):
            return None
        times, rest = divmod(len(tensor), self.count) if tensor.dim() else (0, 0)
        if not (self.count in tensor.shape or (not rest and times <= self._elements) or tensor.numel() <= _SMALL):
            return None
        key = id(tensor), 0 if tensor.is_inference() else tensor._version
        if key not in self._copies:
            self._copies[key] = tensor, copied(tensor)
        return self._copies[key][1]

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling() or not self._is_on or is_probing() or is_fetching():
            return func(*args, **kwargs)
        args, kwargs = guarded(self._before, func, args, kwargs) or (args, kwargs)
        result = func(*args, **kwargs)
        guarded(self._after, (args, kwargs), result)
        return result

    def _before(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        name = getattr(function, "__name__", "")
        self.has_drawn |= name in FACTORIES
        if name in _ASKING:
            return ((self._as_it_will_be(args[0], name), *args[1:]) if args else args), kwargs
        # What a collective is given may be where its result goes, and the script must find it there.
        is_collective = (getattr(function, "__module__", None) or "").startswith("torch.distributed")
        return self._use(name, args, kwargs, may_replace=not is_collective)

    def _as_it_will_be(self, own: Any, question: str) -> Any:
        """Where fewer rows are chosen, a tensor that is yet to be replaced must already give their number."""
        if (known := self.replacement(own)) is not None:
            return known
        given = sum(part.end - part.begin for part in self._parts or ())
        is_due = question in ("size", "__len__") and isinstance(own, Tensor) and own.shape[:1] == (self.count,)
        return own[:given] if is_due and 0 < given < self.count and not self.follows(own) else own

    def _after(self, arguments: Arguments, result: object) -> None:
        given = _all_tensors(arguments)
        known = [tensor for tensor in given if self.follows(tensor)]
        if known:
            self.mark(result, computed=any(t.requires_grad or self._is_computed[t] for t in known))
        doubt, self._latest_doubt = self._latest_doubt or next(iter(self._doubts_of(given)), None), None
        if doubt is None:
            return
        for tensor in given[:1] if result is None else _all_tensors(result):  # An assignment returns nothing.
            if tensor.requires_grad:
                self.doubts.append(doubt)
            else:
                self._in_doubt[tensor] = doubt

    def _doubts_of(self, tensors: list[Tensor]) -> list[Doubt]:
        return [self._in_doubt[tensor] for tensor in tensors if tensor in self._in_doubt]
