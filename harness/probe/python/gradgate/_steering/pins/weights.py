"""Gives a run the reference's initial weights."""

from __future__ import annotations

import weakref
from collections import Counter

import torch
from torch import Tensor
from torch.nn import Module

from gradgate._probe.averages import broadcast_by_ddp, has_memory
from gradgate._probe.batches import is_dense
from gradgate._probe.events import Call, Listener
from gradgate._probe.models import Inventory, class_name, named_modules, named_weights, outermost_modules, unwrapped
from gradgate._probe.sketch import Piece
from gradgate._probe.training import training
from gradgate._probe.walks import instances
from gradgate._probe.weights import Weight, refresh_master_weights, tensor_records
from gradgate._settings import settings
from gradgate._steering.pins.groups import is_model_parallel
from gradgate._steering.pins.outcome import is_asked_for, note_limit, note_pinned, note_trouble
from gradgate._steering.pins.start import TrialPasses, note_start
from gradgate._steering.store import store
from gradgate._trace import trace


class _Buffer(Weight):
    """It may hold whole numbers or flags too, such as positions or a mask. A single one may be a rank."""

    def values(self) -> list[Piece]:
        tensor = self.tensor
        is_whole = not (tensor.is_floating_point() or tensor.is_complex() or tensor.is_quantized or tensor.is_meta)
        if is_whole and type(tensor) is Tensor and tensor.layout == torch.strided and tensor.numel() > 1:
            return [Piece(tensor.detach(), tuple(tensor.shape))]
        return super().values()


def _buffers(prefix: str, model: Module) -> dict[str, Weight]:
    named = (
        (start + name, held) for start, part in named_modules(model, prefix) for name, held in part._buffers.items()
    )
    return {name: _Buffer(held) for name, held in named if held is not None and not torch.nn.parameter.is_lazy(held)}


def _are_equal(original: Weight, copy: Weight) -> bool:
    ours, theirs = original.values(), copy.values()
    return len(ours) == len(theirs) > 0 and all(
        a.data.numel() == b.data.numel() and torch.equal(a.data.flatten(), b.data.flatten().to(a.data))
        for a, b in zip(ours, theirs)
    )


def _is_outside_graphs(tensor: Tensor) -> bool:
    # To ask a view for its `grad_fn` raises once its base has changed, as FSDP's does.
    return not tensor.requires_grad or (tensor._base is None and tensor.grad_fn is None)


def _kept_copies(weights: dict[str, Weight], wholes: dict[str, Tensor]) -> list[tuple[str, Weight]]:
    """Any other tensor that has a weight's very values, such as Lookahead's slow weights or an anchor of the loss."""
    changing: dict[tuple[object, ...], list[tuple[str, Tensor]]] = {}
    for name, weight in weights.items():
        for piece in weight.values() if name in wholes else ():
            data = piece.data
            is_whole = data.shape == wholes[name].shape and data.numel() > 1 and data.min() != data.max()
            if is_whole and not torch.equal(data, wholes[name].to(data)):
                changing.setdefault(tuple(data.shape), []).append((name, data))
    others = (tensor for tensor in instances(Tensor) if type(tensor) is Tensor) if changing else ()
    return [
        (name, Weight(other))
        for other in others
        if is_dense(other) and other.is_floating_point() and _is_outside_graphs(other) and has_memory(Piece(other, ()))
        for name, data in changing.get(tuple(other.shape), ())
        if other.data_ptr() != data.data_ptr() and not other.is_inference() and torch.equal(other, data.to(other))
    ]


def _write_own(weights: dict[str, Weight]) -> None:
    pieces = {name: weight.values() for name, weight in weights.items()}
    trace.write_all({**record, "step": 0} for record in tensor_records("own_parameter", pieces))


class PinWeights(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return is_asked_for("weights")

    def __init__(self) -> None:
        self._settled: weakref.WeakSet[Module] = weakref.WeakSet()
        self._others: Counter[str] = Counter()
        self._trials = TrialPasses()

    def begin(self, inventory: Inventory, called: Module | None) -> None:
        if settings().first_step > 1:  # The checkpoint gives the weights, and nothing may hide what it lost.
            return
        if called is None:
            note_trouble("the first forward pass called no module, so the weights could not be set before it")
            return
        weights = dict(inventory.weights)
        unowned = [tensor for tensor in training.optimizers.held() if id(tensor) not in inventory.tensors]
        copies = self._copies(inventory, unowned)
        taken = {id(copy.tensor) for _, copy in copies}
        loose = [] if inventory.is_indirect else [tensor for tensor in unowned if id(tensor) not in taken]
        weights.update({f"parameter#{number + 1}": Weight(tensor) for number, tensor in enumerate(loose)})
        buffers = {name: held for prefix, model in inventory.models for name, held in _buffers(prefix, model).items()}
        trace.add_to(
            "moved_before_start", (n for n, w in (weights | buffers).items() if w.identity in self._trials.moved)
        )
        if settings().record:
            if store.save_weights("weights", weights) and store.save_weights("buffers", buffers):
                note_pinned("weights")
            else:
                note_limit("weights")
        elif wholes := store.load_weights("weights"):
            _write_own(weights)
            note_start(weights, wholes)
            copies += _kept_copies(weights, wholes)
            self._replay(weights, wholes)
            for name, copy in copies:
                if name in wholes and not copy.assign(wholes[name]):
                    copy.assign(wholes[name].flatten())
            if not is_model_parallel():  # There a buffer may hold what is rightly this rank's own.
                self._replay_buffers(inventory, buffers)
            refresh_master_weights()
        else:
            note_limit("weights")

    def before_forward(self, call: Call) -> None:
        """A model that no optimizer updates, such as a teacher, is pinned when it is first called."""
        module = unwrapped(call.module)
        if not training.has_begun:
            self._trials.before(module, lambda: named_weights(module) | _buffers("", module))
        if module in self._settled or not training.optimizers.held():
            return
        self._settled.add(module)
        weights, held = named_weights(module), set(map(id, training.optimizers.held()))
        is_trained = training.inventory.includes(module) or any(id(w.tensor) in held for w in weights.values())
        if is_trained or not weights or any(torch.nn.parameter.is_lazy(w.tensor) for w in weights.values()):
            return
        kind = class_name(module)
        self._others[kind] += 1
        key = f"{kind}#{self._others[kind]}"
        if settings().record:
            store.save_weights(key, weights | _buffers("", module), if_room=True)
        elif wholes := store.load_weights(key):
            _write_own({f"{key}.{name}": weight for name, weight in weights.items()})
            weights |= _buffers("", module)
            note_start(weights, wholes, f"{key}.")
            for name, weight in weights.items():
                if name in wholes:
                    weight.assign(wholes[name])
            self._trials.forget()

    def after_forward(self, call: Call, result: object) -> None:
        self._trials.after(lambda: (named_weights(call.module), _buffers("", call.module)))

    @staticmethod
    def _replay_buffers(inventory: Inventory, buffers: dict[str, Weight]) -> None:
        wholes = store.load_weights("buffers")
        broadcast = broadcast_by_ddp() if buffers and trace.rank > 0 else set()  # The first pass will overwrite those.
        parts = (entry for prefix, model in inventory.models for entry in named_modules(model, prefix))
        to_come = {start + name for start, part in parts if id(part) in broadcast for name in part._buffers}
        note_start({name: buffer for name, buffer in buffers.items() if name not in to_come}, wholes)
        for name in buffers.keys() & wholes.keys():
            buffers[name].assign(wholes[name])

    def _copies(self, inventory: Inventory, unowned: list[Tensor]) -> list[tuple[str, Weight]]:
        """Master weights and moving averages that the script copied from its model. Each with its original's name."""
        trainable = [(name, weight) for name, weight in inventory.weights.items() if weight.tensor.requires_grad]
        masters = zip(trainable, map(Weight, unowned)) if inventory.is_indirect else ()
        copies = [(name, master) for (name, weight), master in masters if _are_equal(weight, master)]
        originals = [(prefix, named_weights(model)) for prefix, model in inventory.models]
        others = (part for root in outermost_modules(None) for _, part in named_modules(root))
        kinds = {class_name(model) for _, model in inventory.models}
        for other in [part for part in others if class_name(part) in kinds and not inventory.includes(part)]:
            theirs = named_weights(other)
            for prefix, ours in originals:
                if ours.keys() == theirs.keys() and all(_are_equal(ours[name], theirs[name]) for name in ours):
                    copies += [(prefix + name, weight) for name, weight in theirs.items()]
                    self._settled.add(other)
        return copies

    @staticmethod
    def _replay(weights: dict[str, Weight], wholes: dict[str, Tensor]) -> None:
        unset = [name for name, w in weights.items() if w.values() and not (name in wholes and w.assign(wholes[name]))]
        if unset:
            note_trouble("the reference has no weight of the same name and shape", unset[0])
        else:
            note_pinned("weights")
