"""The tensors in a batch, and fingerprints of its rows that depend on neither the batch nor its padding."""

from __future__ import annotations

import dataclasses
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gradgate._probe.lazy import off_xla
from gradgate._probe.sketch import checksum, unordered_digest
from gradgate._probe.walks import instances
from gradgate._probe.weights import local_part
from gradgate._settings import settings

DEEPEST = 6  # Of the containers in a batch. An object may hold itself.
_DEEPEST_IN_AN_OBJECT, _MOST_FIELDS = 3, 64


def parts(value: object) -> Mapping[Any, Any] | None:
    """What a container holds, by key. None for anything else."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if isinstance(value, (Tensor, torch.nn.Module, type)) or not hasattr(value, "__dict__"):
        return None
    fields = vars(value)
    is_record = dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace)
    return fields if is_record or _holds_a_tensor(fields, _DEEPEST_IN_AN_OBJECT) else None


def _holds_a_tensor(value: object, depth: int) -> bool:
    if isinstance(value, Tensor):
        return not isinstance(value, torch.nn.Parameter)
    if not depth or isinstance(value, (torch.nn.Module, type, ModuleType)):
        return False
    inner = value.values() if isinstance(value, dict) else value[:1] if isinstance(value, (list, tuple)) else None
    inner = getattr(value, "__dict__", {}).values() if inner is None else inner
    return any(_holds_a_tensor(each, depth - 1) for each in islice(inner, _MOST_FIELDS))


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta)


def leaves(value: object, depth: int = DEEPEST, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Tensor]]:
    """Every tensor in a value, with the keys that lead to it."""
    if isinstance(value, Tensor):
        yield path, value
    elif len(path) < depth:
        for key, item in (parts(value) or {}).items():
            yield from leaves(item, depth, (*path, key))


def tensors(value: object) -> Iterator[tuple[object, Tensor]]:
    """Those that can have rows, each with its key."""
    return ((path[-1] if path else None, t) for path, t in leaves(value) if is_dense(t) and t.dim() and t.numel())


def storage_of(tensor: Tensor) -> int:
    """The same number for all views of one tensor."""
    return int(local_part(tensor).untyped_storage()._cdata)


def _list_around(value: object, lead: Tensor, length: int, depth: int = 0) -> Any:
    """The innermost list of that length whose first entry holds `lead`."""
    inner = parts(value) if depth < DEEPEST else None
    for number, item in enumerate((inner or {}).values()):
        if any(tensor is lead for _, tensor in tensors(item)):
            fits = number == 0 and isinstance(value, (list, tuple)) and len(value) == length
            return _list_around(item, lead, length, depth + 1) or (value if fits else None)
    return None


class _Form(NamedTuple):
    rows: int
    shape: tuple[int, ...]  # Of its largest tensor; in a list of rows, of the first.
    is_list: bool
    is_time_first: bool


def _has_time_first_layers() -> bool:
    return not all(getattr(m, "batch_first", True) for m in instances(torch.nn.RNNBase, torch.nn.MultiheadAttention))


class _Forms:
    """Where the latest batches have their rows. A loader's count of them tells, or else the size of a micro-batch."""

    def __init__(self) -> None:
        self._recent: deque[_Form] = deque(maxlen=4)
        self._fetched: deque[list[weakref.ref[Tensor]]] = deque(maxlen=4)
        self._by_hand_time_first: bool | None = None  # For a script with no loader; None until a batch has told.

    @property
    def have_time_first(self) -> bool:
        return any(form.is_time_first for form in self._recent) if self._recent else bool(self._by_hand_time_first)

    @property
    def has_single_rows(self) -> bool:
        """Then a batch of one row is one sample, however many documents that holds."""
        return self._recent[-1].rows == 1 if self._recent else settings().micro_batch == 1

    def learn(self, batch: object, rows: int) -> None:
        found = [tensor for _, tensor in tensors(batch)]
        if not found:
            return
        first, shape = found[0], tuple(max(found, key=torch.numel).shape)
        around = _list_around(batch, first, rows)
        only_lists = around is not batch and not any(isinstance(part, Tensor) for part in (parts(batch) or {}).values())
        if around is not None and rows not in shape[1:2] and (len(first) != rows or (only_lists and rows != 2)):
            self._recent.append(_Form(rows, tuple(first.shape), is_list=True, is_time_first=False))
            return
        was_time_first = any(form.is_time_first for form in self._recent)
        is_time_first = shape[1:2] == (rows,) and (shape[0] != rows or was_time_first)
        self._recent.append(_Form(rows, shape, is_list=False, is_time_first=is_time_first))

    def note_fetched(self, batch: object) -> None:
        self._fetched.append([weakref.ref(tensor) for _, tensor in tensors(batch) if tensor.is_floating_point()])

    def was_fetched(self, lead: Tensor) -> bool:
        held = (reference() for batch in self._fetched for reference in batch)
        alike = (own for own in held if own is not None and own.shape == lead.shape and type(lead) is Tensor)
        # To ask a view whether it is a leaf raises once its base has changed, so that comes late.
        return any(lead.is_leaf and torch.equal(own.detach().to(lead), lead.detach()) for own in alike)

    def list_of_rows(self, batch: object, lead: Tensor) -> Any:
        counts = (form.rows for form in reversed(self._recent) if form.is_list and len(form.shape) == lead.dim())
        return next(filter(None, (_list_around(batch, lead, count) for count in counts)), None)

    def is_time_first(self, lead: Tensor) -> bool:
        """So it came from the loader, or the script has transposed it."""
        if not self._recent and lead.dim() >= 2:
            # The size alone may be chance: a row of 8 features, in a micro-batch that the script divides.
            if self._by_hand_time_first is None and settings().micro_batch in lead.shape[:2]:
                self._by_hand_time_first = lead.shape[1] == settings().micro_batch and _has_time_first_layers()
            return bool(self._by_hand_time_first)
        if lead.dim() < 2 or any(not form.is_time_first and form.rows == len(lead) for form in self._recent):
            return False
        fitting = (form for form in self._recent if form.rows == lead.shape[1] and not form.is_list)
        return any(form.is_time_first or form.shape[1:2] in ((len(lead),), (len(lead) + 1,)) for form in fitting)


forms = _Forms()


class Rows:
    """The rows of a batch are those of `input_ids`, or else of its first tensor or of the list that holds it."""

    def __init__(self, batch: object) -> None:
        found = list(tensors(batch))
        named = dict(found)
        self.lead = named.get("input_ids", found[0][1] if found else None)
        self._listed = forms.list_of_rows(batch, found[0][1]) if found else None
        self._mask = named.get("attention_mask") if self._listed is None else None
        self._axis = int(self.lead is not None and forms.is_time_first(self.lead))
        positions = named.get("position_ids")
        is_packed = positions is not None and self.lead is not None and positions.shape == self.lead.shape
        self._positions = positions if is_packed and len(self) == 1 and not forms.has_single_rows else None

    def __len__(self) -> int:
        if self._listed is not None:
            return len(self._listed)
        return 0 if self.lead is None else local_part(self.lead).shape[self._axis]

    @property
    def are_listed(self) -> bool:
        return self._listed is not None

    @property
    def is_packed(self) -> bool:
        return self._positions is not None

    @property
    def are_samples(self) -> bool:
        """An activation is no sample, nor is a leaf that stands in for one. A loader's batch may require a gradient."""
        return self.lead is not None and (not self.lead.requires_grad or forms.was_fetched(self.lead))

    def content(self, padding: set[int]) -> int:
        """A digest of the tokens that adds up over the rows, however they are cut or packed."""
        if self.lead is None:
            return 0
        values = off_xla(local_part(self.lead)) if self._listed is None else self._flat
        if self._mask is not None and self._mask.shape == self.lead.shape:
            values = values * (off_xla(local_part(self._mask)) != 0).to(values.device)
        for token in () if values.is_floating_point() else padding:
            values = values * (values != token)
        return unordered_digest(values)

    def spans(self, padding: set[int]) -> list[tuple[int, int]]:
        """Where each row begins and ends without its padding. `padding` holds the tokens that may pad a row."""
        rows = self._flat
        if self._mask is not None and self.lead is not None and self._mask.shape == self.lead.shape:
            real = local_part(self._mask).cpu().movedim(self._axis, 0).reshape(rows.shape) != 0
        else:
            real = rows != 0
            for token in () if rows.is_floating_point() or rows.shape[1] == 1 else padding:
                real &= rows != token
        # Padding is only at the ends: a zero between two other values counts.
        marks = real.byte()
        begins, ends = marks.argmax(1).tolist(), ((rows.shape[1] - marks.flip(1).argmax(1)) * real.any(1)).tolist()
        return list(zip(begins, ends))

    def samples(self, padding: set[int]) -> list[str]:
        """The fingerprints of the rows, or of the documents where a whole batch is packed into one row."""
        if self._positions is None or self.lead is None:
            return self.fingerprints(padding)
        starts = (local_part(self._positions).flatten()[1:] == 0).nonzero().flatten() + 1
        documents = torch.nn.utils.rnn.pad_sequence(list(self._flat[0].tensor_split(starts.tolist())), batch_first=True)
        packed = Rows(documents)
        packed._axis, packed._listed = 0, None
        return packed.fingerprints(padding)

    def fingerprints(self, padding: set[int]) -> list[str]:
        """One for each row: empty if the row is all padding."""
        if not len(self):
            return []
        rows = (self._flat.float() if self._flat.is_floating_point() else self._flat).contiguous()
        spans = zip(rows.unbind(), self.spans(padding))
        return [f"{end - begin:x}-{checksum(row[begin:end]):08x}" if end else "" for row, (begin, end) in spans]

    @cached_property
    def _flat(self) -> Tensor:
        if self._listed is None:
            return local_part(self.lead).cpu().movedim(self._axis, 0).reshape(len(self), -1)
        leads = [next((tensor.cpu().flatten() for _, tensor in tensors(row)), torch.zeros(1)) for row in self._listed]
        return torch.nn.utils.rnn.pad_sequence([lead.to(leads[0].dtype) for lead in leads], batch_first=True)


def rows_of(batch: Any) -> Rows:
    """A batch may begin with its labels, so the rows are those of `input_ids` or else of its largest tensor."""
    found, rows = list(tensors(batch)), Rows(batch)
    if not found or rows.are_listed or any(name == "input_ids" for name, _ in found):
        return rows
    return Rows(max((tensor for _, tensor in found), key=torch.numel))
