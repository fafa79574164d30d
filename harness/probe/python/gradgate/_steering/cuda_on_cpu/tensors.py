"""Tensors that are made on a GPU, moved to one, or loaded onto one."""

from __future__ import annotations

import linecache
import sys
from functools import wraps
from types import ModuleType
from typing import Any

import torch
import torch.utils._device
from torch import Tensor

from gradgate._device_facts import package_of
from gradgate._steering.cuda_on_cpu.replace import CPU, Function, caller, names_gpu, replaced
from gradgate._steering.cuda_on_cpu.rng import as_on_gpu

_FACTORIES = """
    arange as_tensor asarray bartlett_window blackman_window empty empty_like empty_permuted empty_strided eye from_file
    full full_like hamming_window hann_window kaiser_window linspace logspace normal ones ones_like rand rand_like
    randint randint_like randn randn_like randperm range scalar_tensor sparse_bsc_tensor sparse_bsr_tensor
    sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor tensor tril_indices triu_indices
    zeros zeros_like
"""
_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_TYPES = "BFloat16 Bool Byte Char Double Float Half Int Long Short"

_C_TENSOR: Any = Tensor.__mro__[1]


def _factory(original: Function) -> Function:
    @wraps(original)
    def make(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("pin_memory"):
            replaced("pinned memory")
            kwargs["pin_memory"] = False
        if not names_gpu(kwargs.get("device")):
            return original(*args, **kwargs)
        replaced("tensor factories")
        return as_on_gpu(original, *args, **{**kwargs, "device": CPU})

    return make


def _moved(args: tuple[Any, ...], kwargs: dict[str, Any], label: str) -> tuple[Any, ...]:
    """The arguments of a `to`. Its keywords change in place."""
    if args and names_gpu(args[0]):
        replaced(label)
        return (CPU, *args[1:])
    if names_gpu(kwargs.get("device")):
        replaced(label)
        kwargs["device"] = CPU
    return args


def _to(original: Function, label: str) -> Function:
    @wraps(original)
    def to(self: Any, *args: Any, **kwargs: Any) -> Any:
        args = _moved(args, kwargs, label)
        return original(self, *args, **kwargs)

    return to


@wraps(_C_TENSOR.cuda)
def _cuda(self: Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Tensor:
    replaced("Tensor.cuda")
    return self.cpu(**kwargs)


@wraps(_C_TENSOR.pin_memory)
def _pin_memory(self: Tensor, device: Any = None) -> Tensor:
    replaced("pinned memory")
    return self.clone()


def _cpu_type(name: Any) -> Any:
    if not (isinstance(name, str) and name.startswith("torch.cuda.")):
        return name
    replaced("CUDA tensor types")
    return name.replace("torch.cuda.", "torch.")


@wraps(_C_TENSOR.type)
def _type(self: Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if dtype is not None:
        return _C_TENSOR.type(self, _cpu_type(dtype), *args, **kwargs)
    name = _C_TENSOR.type(self)
    # Megatron's optimizers tell precisions apart by these names.
    return name.replace("torch.", "torch.cuda.") if caller() == "megatron" else name


def _is_cuda(self: Tensor) -> bool:
    """True to an assertion. A branch must learn the truth, since it chooses between a kernel and its fallback."""
    frame = sys._getframe(1)
    if package_of(frame) in ("torch", "gradgate"):
        return False
    if not linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip().startswith("assert "):
        return False
    replaced("assert Tensor.is_cuda")
    return "assert not " not in linecache.getline(frame.f_code.co_filename, frame.f_lineno)


def _restore(storage: Any, location: str) -> Any:
    if not names_gpu(location):
        return None
    replaced("torch.load")
    return storage


def install(_: ModuleType) -> None:
    # Both tables are made on first use, from the names that are about to change, and must hold torch's own functions.
    torch.utils._device._device_constructors()
    builtins = torch.jit._builtins
    for module, names in ((torch, _FACTORIES.split()), (torch.fft, ["fftfreq", "rfftfreq"])):
        for name in filter(vars(module).__contains__, names):
            original = getattr(module, name)
            make = _factory(original)
            make.__module__, make.__name__, make.__qualname__ = module.__name__, name, name
            if operator := builtins._find_builtin(original):
                builtins._register_builtin(make, operator)  # Or TorchScript would try to compile it.
            setattr(module, name, make)

    tensor: Any = Tensor
    methods = {name: _factory(getattr(tensor, name)) for name in _METHODS.split()}
    methods.update(to=_to(tensor.to, "Tensor.to"), cuda=_cuda, pin_memory=_pin_memory, type=_type)
    for name, method in methods.items():
        method.__module__, method.__qualname__ = "torch", f"Tensor.{name}"  # Where pickle looks for it.
        setattr(tensor, name, method)
    tensor.is_cuda = property(_is_cuda)
    torch.nn.Module.to = _to(torch.nn.Module.to, "Module.to")  # type: ignore[method-assign]

    for name in _TYPES.split():
        setattr(torch.cuda, f"{name}Tensor", getattr(torch, f"{name}Tensor"))
    set_type = torch.set_default_tensor_type
    torch.set_default_tensor_type = wraps(set_type)(lambda kind: set_type(_cpu_type(kind)))
    torch.serialization.register_package(1, lambda storage: None, _restore)  # Ahead of torch's own for CUDA.
