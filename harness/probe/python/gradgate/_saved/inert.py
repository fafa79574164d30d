"""A `pickle` module for `torch.load` that runs nothing from a file.

`weights_only` refuses a whole checkpoint for one object that it does not know, such as the script's arguments. Here
each such class or function is replaced by one that only keeps what it is given.
"""

from __future__ import annotations

import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

import torch


class Inert(dict[Any, Any]):
    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __call__(self, *_: Any, **__: Any) -> Inert:
        return Inert()

    def __setstate__(self, state: Any) -> None:
        self.update(state if isinstance(state, dict) else {"state": state})

    def extend(self, items: Any) -> None:
        self.update(enumerate(items, len(self)))


def _plain_tensor(rebuild: Callable[..., Any], _: object, arguments: Any, state: Any) -> Any:
    """Of a subclass. A DTensor is pickled with only the shard of the rank that saved it."""
    for part in state if isinstance(state, tuple) else (state,):  # With slots, the state is a pair.
        if isinstance(part, dict) and "_local_tensor" in part:
            return part["_local_tensor"]
    return rebuild(*arguments)


_TYPES = {
    "collections.OrderedDict": OrderedDict,
    "torch.Size": torch.Size,
    "torch.storage.UntypedStorage": torch.UntypedStorage,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": torch._utils._rebuild_tensor_v3,
    "torch._utils._rebuild_parameter": lambda data, *_: data,
    "torch._utils._rebuild_parameter_with_state": lambda data, *_: data,
    "torch._tensor._rebuild_from_type_v2": _plain_tensor,
    "torch.serialization._get_layout": torch.serialization._get_layout,
}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if function := _FUNCTIONS.get(f"{module}.{name}"):
            return lambda *arguments: function(*arguments)  # A pickle can set attributes of what it is given.
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        return _TYPES.get(f"{module}.{name}") or type("Inert", (Inert,), {})


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
