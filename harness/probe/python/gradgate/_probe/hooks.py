"""Watches calls without changing them, and keeps the probe's failures out of the training."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import torch

from gradgate._trace import trace

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# Runs up to its `yield` before the call, and is sent the result after it. It may yield other arguments for the call.
Watch = Generator["Arguments | None", Any, None]

_is_compiling = torch.compiler.is_compiling
_set_compiler = torch._C._dynamo.eval_frame.set_eval_frame


class Scope(threading.local):
    """Of the calls that share a scope, only the outermost is watched."""

    entered = False


_probing = Scope()


def is_probing() -> bool:
    """Whether the probe's own code is running, which a mode of torch's must leave alone."""
    return _probing.entered


@contextmanager
def unwatched() -> Iterator[None]:
    """For the user's code, when it is the probe that calls it."""
    was_active, trace.active = trace.active, False
    try:
        yield
    finally:
        trace.active = was_active


def guarded(action: Callable[..., Any], *args: Any) -> Any:
    """Runs the probe's own code, out of sight of torch.compile."""
    if not trace.active:
        return None
    compiler = _set_compiler(None)
    was_probing, _probing.entered = _probing.entered, True
    try:
        return action(*args)
    except StopIteration:
        return None
    except Exception as error:
        trace.fail_with(error)
        return None
    finally:
        _probing.entered = was_probing
        _set_compiler(compiler)


def _begin(watcher: Callable[..., Watch], args: Any, kwargs: Any) -> tuple[Watch, Arguments | None] | None:
    try:
        watch = watcher(*args, **kwargs)
    except TypeError:  # The call itself is wrong, and is about to say so.
        return None
    return watch, next(watch)


def watched(original: Callable[..., Any], watcher: Callable[..., Watch], scope: Scope | None = None) -> Any:
    within = scope or Scope()

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _is_compiling() or within.entered or not trace.active:
            return original(*args, **kwargs)
        within.entered = True
        try:
            watch, changed = guarded(_begin, watcher, args, kwargs) or (None, None)
            if changed is not None:
                args, kwargs = changed
            result = original(*args, **kwargs)
            if watch is not None:
                guarded(watch.send, result)
            return result
        finally:
            within.entered = False

    return call


def watch(owner: Any, name: str, watcher: Callable[..., Watch], scope: Scope | None = None) -> None:
    setattr(owner, name, watched(getattr(owner, name), watcher, scope))


def watch_builtin(owner: Any, name: str, watcher: Callable[..., Watch]) -> None:
    watch(owner, name, watcher)
    torch.jit._builtins._register_builtin(getattr(owner, name), f"aten::{name}")  # Or TorchScript would compile it.
