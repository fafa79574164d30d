"""Imports libraries ahead of a program, and works out what to leave out when one of them proves unfit."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

from gradgate._imports import is_installed
from gradgate._trace import trace
from gradgate._warm.fitness import Misdeeds, cuda_has_started, is_library
from gradgate._warm.ledger import Ledger
from gradgate._warm.namespaces import ABSENT
from gradgate._warm.program import Import, NeedsColdStartError, Setting, Step

# What a library goes on to import once a training starts. A version that lacks one of these is no error.
_LATER = {
    "torch": (
        "faulthandler",
        "torch._dynamo",
        "torch.distributed.algorithms.ddp_comm_hooks",
        "torch.profiler._cupti_monitor",
        "torch.utils.checkpoint",
    ),
}
NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"  # Lets `torch.cuda.is_available` answer without starting CUDA.


def step_from(record: dict[str, Any]) -> Step:
    return Import(record["module"], tuple(record.get("names", ()))) if "module" in record else Setting(**record)


def _is_installed_package(name: str) -> bool:
    top = name.partition(".")[0]
    spec = None if top in sys.modules else find_spec(top)
    if spec is None:
        return top in sys.modules
    paths = [spec.origin] if spec.has_location and spec.origin else spec.submodule_search_locations or []
    return all(map(is_installed, paths))


class Preloaded:
    def __init__(self, left_out: Iterable[str], folder: list[str]) -> None:
        self.folder = folder  # What the server's own program has first on `sys.path`.
        self.given = dict(os.environ)
        self.left_out = set(left_out)
        self.ledger = Ledger(Misdeeds())
        os.environ.setdefault(NVML_CHECK, "1")

    def _set(self, step: Setting) -> None:
        value = os.environ.get(step.name, step.value) if step.is_default else step.value
        self.ledger.settings = {**self.ledger.settings, step.name: value}
        set_variable(step.name, value)

    def _import(self, step: Import) -> None:
        is_done = step.module in sys.modules and not step.names
        if is_done or step.module in self.left_out or not _is_installed_package(step.module):
            return
        try:
            # A module that is missing is left for the program to meet, where the error is its own or is caught.
            with self.ledger.step(), contextlib.suppress(ImportError):
                __import__(step.module, fromlist=[name for name in step.names if name != "*"])
        except (Exception, SystemExit) as error:
            self.ledger.unfit.setdefault(step.module, f"raises {type(error).__name__}")
        if cuda_has_started():
            self.ledger.unfit.setdefault(step.module, "starts CUDA")

    def take(self, steps: Iterable[Step]) -> dict[str, str]:
        """Gives the modules that make this process unfit to be forked, each with the reason."""
        ledger = self.ledger
        for step in steps:
            if isinstance(step, Setting):
                self._set(step)
            elif not ledger.unfit:
                self._import(step)
        for library, later in _LATER.items():
            for name in later if library in sys.modules and not ledger.unfit else ():
                if name not in ledger.entries:
                    self._import(Import(name))
        if trace.failure:
            raise NeedsColdStartError(trace.failure)
        ledger.settle()
        unfit = {name: f"importing {name} {deed}" for name, deed in ledger.unfit.items()}
        for name, entry in ledger.entries.items():
            if entry.is_alias:  # Such as `cython_runtime`, which any of several libraries may put there.
                continue
            if name in self.left_out:
                unfit.setdefault(name, f"another library imports {name}")
            elif not is_library(name, entry.module):
                unfit.setdefault(name, f"a library imports {name}, which is not installed")
        return unfit

    def contents(self) -> dict[str, Any]:
        """What the gate needs to tell whether another program could be served too."""
        return {
            "packages": [name for name in self.ledger.entries if "." not in name and self.ledger.is_loaded(name)],
            "variables": dict(os.environ.items() - self.given.items()),
            "takes_guests": not any(is_installed(folder + os.sep) for folder in self.folder),
        }

    def without(self, unfit: dict[str, str]) -> dict[str, Any]:
        """The plan for a new server: all that this one has, less these modules and those that import them."""
        entries = self.ledger.entries
        left_out = self.left_out | set(unfit)
        while users := {name for name, entry in entries.items() if not entry.needs.isdisjoint(left_out)} - left_out:
            left_out |= users
        steps: list[Step] = []
        settings: dict[str, str | None] = {}
        for name, entry in entries.items():
            is_outermost = entry.importer is None or entry.importer.name in left_out
            if is_outermost and name not in left_out and entry.module is not ABSENT and not entry.is_alias:
                steps += [Setting(*pair, False) for pair in entry.settings.items() - settings.items()]
                steps.append(Import(name))
                settings = entry.settings
        return {"steps": list(map(asdict, steps)), "left_out": sorted(left_out), "reason": next(iter(unfit.values()))}


def set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
