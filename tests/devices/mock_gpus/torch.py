"""As much of torch as the gate asks about GPUs. MOCK_GPUS names them, and MOCK_NCCL says whether NCCL works."""

import os
import sys
from types import SimpleNamespace


def _visible():
    gpus = [SimpleNamespace(name=name, uuid=f"{os.environ['MOCK_UUID']}-{i}") for i, name in enumerate(_names)]
    known = {key: gpu for i, gpu in enumerate(gpus) for key in (str(i), f"GPU-{gpu.uuid}")}
    return [known[entry] for entry in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if entry in known]


def _set_device(index):
    if index >= len(_visible()):
        raise RuntimeError("CUDA error: invalid device ordinal")


def _init_group(*_):
    if os.environ.get("MOCK_NCCL") != "works" or "NCCL_HOSTID" not in os.environ:
        raise RuntimeError("Duplicate GPU detected")


def ones(*_, **__):
    return SimpleNamespace(item=lambda: 2)


_names = list(filter(None, os.environ["MOCK_GPUS"].split(",")))
cuda = sys.modules["torch.cuda"] = SimpleNamespace(
    __name__="torch.cuda",
    is_available=lambda: bool(_visible()),
    device_count=lambda: len(_visible()),
    get_device_properties=lambda index: _visible()[index],
    set_device=_set_device,
)
distributed = SimpleNamespace(init_process_group=_init_group, all_reduce=lambda _: None)
compiler = SimpleNamespace(is_compiling=lambda: False)
version = SimpleNamespace(hip=None)
