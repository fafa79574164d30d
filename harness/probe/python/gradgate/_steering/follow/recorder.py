"""The dispatch mode that sees each operator, and the user's line that it comes from."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gradgate._imports import is_own
from gradgate._probe.hooks import is_probing
from gradgate._probe.modes import is_being_compiled
from gradgate._session import session
from gradgate._source import Place, frames, package_of, place_among
from gradgate._steering.follow.graph import SET_UP, Graph, Origin, Result, plain
from gradgate._steering.follow.hands_on import Visit
from gradgate._steering.follow.makings import makings
from gradgate._trace import trace

_C: Any = torch._C
_BEFORE_THE_STEP = 5000  # Results. Of a longer set-up, only each tensor's line is kept.
_PLUMBING = ("torch.distributed.fsdp", "torch.distributed._composable", "torch.nn.parallel")
_OVERWRITE = ("copy_", "fill_", "zero_")


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _tensors(item)


@cache
def _written_arguments(operator: Any) -> list[tuple[int, str]]:
    arguments = operator._schema.arguments
    if operator.namespace == "c10d":  # Their schemas do not say so.
        return [] if operator.__name__.startswith(("send", "barrier", "monitored")) else [(0, arguments[0].name)]
    return [(at, each.name) for at, each in enumerate(arguments) if each.alias_info and each.alias_info.is_write]


def _is_probes_own(frame: FrameType | None) -> bool:
    """The probe may also call the user's code, as it does a collate function."""
    while frame is not None and (package_of(frame) == "torch" or frame.f_code.co_name == "__torch_dispatch__"):
        frame = frame.f_back
    return frame is not None and is_own(frame.f_code.co_filename)


def _is_plumbing(stack: list[FrameType]) -> bool:
    inner = takewhile(lambda frame: frame.f_code.co_name != "_call_impl" and package_of(frame) == "torch", stack)
    return any(frame.f_globals["__name__"].startswith(_PLUMBING) for frame in inner)


class Recorder(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, graph: Graph) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = graph
        self.is_paused = False
        self.is_over = False
        self.awaits_seed = False
        self._allowance = _BEFORE_THE_STEP
        self._by_node: dict[int, Origin] = {}  # What made each node of autograd's graph, by its sequence number.
        self._visit = graph.on_result = Visit()

    def renew_allowance(self) -> None:
        self._allowance = len(self.graph.results) + _BEFORE_THE_STEP

    def __torch_dispatch__(self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.is_over or is_being_compiled() or not hasattr(func, "_schema") or session.is_helper:
            return func(*args, **kwargs)
        steps = self._record(func, args, kwargs, sys._getframe(1))
        self._advance(steps, None)
        result = func(*args, **kwargs)
        self._advance(steps, result)
        return result

    def _advance(self, steps: Any, value: object) -> None:
        try:
            with _C.DisableTorchFunction():
                steps.send(value)
        except StopIteration:
            pass
        except Exception as error:
            self.is_over = True
            trace.fail_with(error)

    def _record(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], frame: FrameType) -> Any:
        """Runs up to its `yield` before the operator, which may overwrite its inputs."""
        name, graph = func.overloadpacket.__name__, self.graph
        if name == "wait_tensor":  # Its input is not yet there.
            return
        given, takes_only_a_shape = [*args, *kwargs.values()], name.endswith("_like") or name.startswith("new_")
        targets = [args[at] if at < len(args) else kwargs.get(key) for at, key in _written_arguments(func)]
        written = list(_tensors(targets))
        is_own_work = is_probing() and _is_probes_own(frame)
        if is_own_work and not written:
            return
        origin = None if is_own_work else self._origin(name, frame)
        is_skipped = self.is_paused or (graph.passes == SET_UP and len(graph.results) > self._allowance)

        def note_making(made: object) -> None:
            if makings.is_open and origin and (not func.is_view or name == "lift_fresh"):
                read = [] if takes_only_a_shape else list(_tensors(given))
                makings.note(name, origin.place, written or _tensors(made), read)

        if origin is None or is_skipped:
            made = yield
            note_making(made)
            for tensor in written or ([] if func.is_view else _tensors(made)):
                graph.forget(tensor, origin)
            return

        operands = [args[1:] if name in _OVERWRITE else args, [each for key, each in kwargs.items() if key != "out"]]
        read = [] if takes_only_a_shape else list(_tensors(operands))
        if name == "lift_fresh":  # It is how `torch.tensor` shows.
            read = []
        inputs = {id(tensor): graph.result_of(tensor, origin) for tensor in read}
        needs_gradient = any(tensor.requires_grad for tensor in read)
        flags = ["learned"] if needs_gradient else []
        if needs_gradient and not origin.backward and (name == "detach" or not torch.is_grad_enabled()):
            flags.append("cuts")
        if needs_gradient and torch.is_grad_enabled():
            node = _C._autograd._get_sequence_nr() - 1
            self._by_node.setdefault(node, origin._replace(forward_id=len(graph.results)))
        self._visit.before_operator(read)
        made = yield
        note_making(made)

        is_collective = func.namespace != "aten" and "c10d" in func.namespace
        flags += ["is_collective"] if is_collective else []
        outputs = list({id(tensor): tensor for tensor in [*written, *_tensors(made)]}.values())
        for at, tensor in enumerate(outputs):
            own = read
            if name.startswith("_foreach"):
                own = [t for each in given for t in _tensors(each[at : at + 1] if isinstance(each, list) else each)]
            sources = [source for each in own if (source := inputs.get(id(each))) is not None]
            is_written = is_collective or any(tensor is each for each in written)
            self._add(func, origin, tensor, sources, flags, is_written=is_written, is_pending=is_collective)

    def _add(
        self,
        func: Any,
        origin: Origin,
        tensor: Tensor,
        sources: list[Result],
        flags: list[str],
        *,
        is_written: bool,
        is_pending: bool,
    ) -> None:
        graph = self.graph
        if "empty" in origin.operation:
            return graph.forget(tensor, is_blank=True)
        local = plain(tensor)
        if local is None or (func.is_view and not sources and origin.operation != "lift_fresh"):
            return None
        if func.is_view and sources and graph.holds(local, sources[0]):  # Another name for the same tensor.
            if "cuts" in flags:
                graph.add(origin, sources, None, *flags)
            return None
        result = graph.add(origin, sources, None if is_pending else local, *flags)
        if is_written:
            graph.note_write(local, result)
        return None

    def _origin(self, name: str, frame: FrameType) -> Origin:
        stack = list(frames(frame))
        if self.awaits_seed and name == "ones_like":
            self.awaits_seed = False
            return Origin(name, None, backward=True)
        if _C._current_graph_task_id() == -1:
            return Origin(name, None if _is_plumbing(stack) else place_among(stack), batch=self.graph.batch)

        # A hook, a custom function or a recomputation has frames of its own. All else belongs to the forward's line.
        self.awaits_seed = False
        stack = list(takewhile(lambda each: each.f_globals.get("__name__") != "torch.autograd.graph", stack))
        node = _C._current_autograd_node()
        maker = self._by_node.get(node._sequence_nr()) if node is not None else None
        origin = (maker or Origin(name, None, batch=self.graph.batch))._replace(
            operation=name, backward=not torch.is_grad_enabled()
        )
        if _is_plumbing(stack):
            return origin._replace(place=None)
        if place := place_among(stack):
            own = place.own or (origin.place.own if origin.place else None)
            return origin._replace(place=Place(own, place.library), forward_id=None)
        return origin
