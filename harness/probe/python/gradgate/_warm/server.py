"""Waits for the gate's requests, and forks a rank and its keeper for each."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

from gradgate import _session
from gradgate._warm import rank
from gradgate._warm.preload import Preloaded, preload
from gradgate._warm.program import NeedsColdStartError, Program

_PR_SET_CHILD_SUBREAPER = 36


def _requests(gate: socket.socket) -> Iterator[tuple[dict[str, Any], int]]:
    """Each request with its descriptor."""
    text = b""
    descriptors: list[int] = []
    while True:
        try:
            data, received, _, _ = socket.recv_fds(gate, 1 << 16, 1)
        except ConnectionError:
            return
        if not data:
            return
        text += data
        descriptors += received
        while b"\n" in text:
            line, _, text = text.partition(b"\n")
            yield json.loads(line), descriptors.pop(0)


def _become_rank(request: dict[str, Any], output: int, loaded: Preloaded) -> NoReturn:
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDONLY)
    for source, target in ((nothing, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    os.close(nothing)
    os.close(output)
    os.chdir(request["cwd"])
    words, environment = request["args"], request["env"]
    if stale := loaded.stale_variable(environment):
        print(
            f"gradgate: starting cold, since a library reads {stale} when it is imported", file=sys.stderr, flush=True
        )
        os.execve(sys.executable, [sys.executable, *words], environment)
    loaded.enter(environment)
    rank.run(words)


def _become_keeper(request: dict[str, Any], control: int, loaded: Preloaded) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(reader)
        os.close(control)
        _become_rank(request, writer, loaded)
    os.set_inheritable(reader, True)
    os.set_inheritable(control, True)
    command = [*request["keeper"], "--control", str(control), "--output", str(reader), "--adopt", str(pid)]
    try:
        os.execvp(command[0], command)
    except OSError:
        os.kill(pid, signal.SIGKILL)
        raise


def _prepare(words: list[str]) -> Preloaded:
    if os.environ.get("GRADGATE_PDB"):
        raise NeedsColdStartError("a rank runs under pdb")
    program = Program.parse(words)
    _session.watch_imports()  # Before any library binds a name to a function that the probe watches.
    # Python put this server's folder first, where the program's own belongs.
    first = len(program.folder())
    sys.path[:first] = program.folder()
    gc.disable()
    loaded = preload(program)
    for folder in program.folder():
        sys.path.remove(folder)
    gc.freeze()  # A rank's collections then leave the libraries' pages shared.
    gc.enable()
    return loaded


def serve(name: str, words: list[str]) -> None:
    loaded = None
    try:
        loaded = _prepare(words)
        answer: dict[str, object] = {"ready": True}
    except NeedsColdStartError as reason:
        answer = {"ready": False, "reason": str(reason)}
    except (Exception, SystemExit) as error:  # A cold rank meets it again, as the program's own.
        answer = {"ready": False, "reason": f"{type(error).__name__}: {error}"}
    sys.stdout.flush()
    sys.stderr.flush()
    gate = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(ConnectionError):  # The gate has finished without this server.
        gate.connect("\0" + name)
        gate.sendall(json.dumps(answer).encode() + b"\n")
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for request, control in _requests(gate) if loaded else ():
            if loaded is not None and os.fork() == 0:
                try:
                    gate.close()
                    _become_keeper(request, control, loaded)
                except BaseException:
                    traceback.print_exc()
                os._exit(1)
            os.close(control)
    os._exit(0)
