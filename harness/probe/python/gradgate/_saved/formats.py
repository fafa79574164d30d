"""The tensors in one file of saved weights, by their keys."""

from __future__ import annotations

import dataclasses
import glob
import math
import os
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from gradgate._saved import finding, inert

Named = Iterator[tuple[str, Tensor]]

_OPTIMIZER = re.compile(r"(^|\.)(exp_avg|exp_avg_sq|max_exp_avg_sq|momentum_buffer|square_avg|param_groups)(\.|$)")
_PARTS_OF_A_MODULE = ("_parameters", "_buffers", "_modules")
_ZERO_3 = re.compile(r"zero_pp_rank_(\d+)_(mp_rank_\d+)_model_states\.pt")


def _load(path: str) -> Any:
    is_zip = zipfile.is_zipfile(path)
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise ValueError("it is a TorchScript program, which cannot be read without running it")
    return torch.serialization.load(path, "cpu", pickle_module=inert, weights_only=False, mmap=is_zip)


def _nested(value: Any, key: str, seen: set[int]) -> Named:
    if isinstance(value, Tensor):
        yield key, value
    elif isinstance(value, (dict, list, tuple)) and id(value) not in seen:
        seen.add(id(value))
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(item, key if part in _PARTS_OF_A_MODULE else f"{key}.{part}".removeprefix("."), seen)


def _safetensors(path: str) -> Named:
    with import_module("safetensors").safe_open(path, framework="pt") as file:
        for key in list(file.keys()):
            yield key, file.get_tensor(key)


class _MetadataUnpickler(inert.Unpickler):
    """The library's own reader would unpickle this file with no check."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch.distributed.checkpoint.metadata", "torch.distributed.checkpoint.filesystem"):
            found = vars(import_module(module)).get(name)
            if dataclasses.is_dataclass(found) or name == "_MEM_FORMAT_ENCODING":
                return found
        return super().find_class(module, name)


def _distributed(path: str) -> Named:
    library = import_module("torch.distributed.checkpoint")
    with open(path, "rb") as file:
        metadata = _MetadataUnpickler(file).load()
    reader = library.FileSystemReader(os.path.dirname(path))
    reader.set_up_storage_reader(metadata, True)
    for key, stored in metadata.state_dict_metadata.items():
        if isinstance(stored, library.TensorStorageMetadata) and not _OPTIMIZER.search(key):
            whole = {key: torch.zeros(stored.size, dtype=stored.properties.dtype, device="cpu")}
            planner = library.DefaultLoadPlanner(flatten_state_dict=False, flatten_sharded_tensors=False)
            planner.set_up_planner(whole, metadata, True)
            reader.read_data(planner.create_local_plan(), planner).wait()
            yield key, whole[key]


def _zero_3(path: str, model_rank: str) -> Named:
    """DeepSpeed keeps an equal, padded range of each weight in each rank's optimizer file. Its own reader runs code."""
    model = _load(path)
    pattern = os.path.join(glob.escape(os.path.dirname(path)), f"*zero_pp_rank_*_{model_rank}_optim_states.pt")
    files = sorted(glob.glob(pattern), key=lambda name: (len(name), name))
    states = [_load(name)["optimizer_state_dict"] for name in files]
    due = max(torch.tensor(states[0]["partition_count"]).view(-1).tolist()) if states else 1
    if len(states) != due:
        raise ValueError(f"{len(states)} of its {due} optimizer files are there, and those hold the weights")
    flats, offset = [torch.cat(state["fp32_flat_groups"]) for state in states], 0
    for key, shape in (entry for group in model["param_shapes"] for entry in group.items()):
        length = -(-math.prod(shape) // len(flats))
        yield key, torch.cat([flat[offset : offset + length] for flat in flats])[: math.prod(shape)].view(shape)
        offset += length
    ranks = [_load(_ZERO_3.sub(rf"zero_pp_rank_{n}_\2_model_states.pt", path)) for n in range(len(flats))]
    for key, shape in (model.get("frozen_param_shapes") or {}).items():
        yield key, torch.cat([rank["frozen_param_fragments"][key] for rank in ranks])[: math.prod(shape)].view(shape)
    yield from ((key, model["module"][key]) for key in model["buffer_names"] if key in model["module"])


def tensors_in(path: str) -> Named:
    zero = _ZERO_3.fullmatch(os.path.basename(path))
    if zero:
        return _zero_3(path, zero[2]) if zero[1] == "0" else iter(())
    if os.path.basename(path) == finding.DISTRIBUTED:
        return _distributed(path)
    if path.endswith(".safetensors"):
        return _safetensors(path)
    return ((key, tensor) for key, tensor in _nested(_load(path), "", set()) if not _OPTIMIZER.search(key))
