"""Watches calls without changing them, and keeps the probe's failures out of the training."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import torch

from gradgate._session import session
from gradgate._trace import trace

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
# Runs up to its `yield` before the call, and is sent the result after it. It may yield other arguments for the call.
# An exception of the call is raised there too, and goes on to the caller whatever the watcher does with it.
Watch = Generator["Arguments | None", Any, None]
Watcher = Callable[..., Watch]

_is_compiling = torch.compiler.is_compiling
_set_compiler = torch._C._dynamo.eval_frame.set_eval_frame


class Scope(threading.local):
    """Of the calls that share a scope, only the outermost is watched."""

    entered = False


PASS, BACKWARD, CLIP, UPDATE, _probing = (Scope() for _ in range(5))


def is_probing() -> bool:
    """Whether the probe's own code is running, which a mode of torch's must leave alone."""
    return _probing.entered


@contextmanager
def unwatched() -> Iterator[None]:
    """For the user's code, when it is the probe that calls it."""
    if threading.current_thread() is session.thread:  # Its backward pass may run in other threads.
        was_active, trace.active = trace.active, False
        try:
            yield
        finally:
            trace.active = was_active
        return
    was_aside, trace.aside.is_on = trace.aside.is_on, True
    try:
        yield
    finally:
        trace.aside.is_on = was_aside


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


def within(scope: Scope) -> Callable[[Watcher], Watcher]:
    def mark(watcher: Watcher) -> Watcher:
        vars(watcher)["scope"] = scope
        return watcher

    return mark


def _misfit(tell: Callable[[str], None], error: TypeError) -> Watch:
    yield None  # If the call fails too, it was the call that was wrong.
    tell(f"it was called with arguments that the probe does not know: {error}")


def _begin(watcher: Watcher, on_misfit: Callable[[str], None], args: Any, kwargs: Any) -> tuple[Watch, Any]:
    try:
        watch = watcher(*args, **kwargs)
    except TypeError as error:
        watch = _misfit(on_misfit, error)
    return watch, next(watch)


def _throw(watch: Watch, error: Exception) -> None:
    frames = error.__traceback__
    try:
        watch.throw(error)
    except Exception as raised:
        if raised is not error and raised.__cause__ is not error:  # A generator turns a StopIteration into a cause.
            raise
    finally:
        error.__traceback__ = frames


def watched(original: Callable[..., Any], watcher: Watcher, on_misfit: Callable[[str], None] = trace.fail) -> Any:
    scope = vars(watcher).get("scope") or Scope()

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _is_compiling() or scope.entered or not trace.active:
            return original(*args, **kwargs)
        scope.entered, watch = True, None
        try:
            watch, changed = guarded(_begin, watcher, on_misfit, args, kwargs) or (None, None)
            args, kwargs = changed or (args, kwargs)
            result = original(*args, **kwargs)
            if watch is not None:
                guarded(watch.send, result)
            return result
        except Exception as error:
            if watch is not None:
                guarded(_throw, watch, error)
            raise
        finally:
            scope.entered = False

    return call
