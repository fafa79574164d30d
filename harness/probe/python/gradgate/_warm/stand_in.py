"""Asks the gate for a warm copy of this new interpreter, and stands in for that copy until it ends.

Every Python process of a run starts here, so this module imports as little as it can.
"""

from __future__ import annotations

import contextlib
import json
import marshal
import os
import resource
import signal
import socket
import struct
import sys

from gradgate._warm.variables import PARENT, is_per_run, is_spawned, may_differ

_NOT_PASSED_ON = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_MOST_DESCRIPTORS = 250  # The kernel's limit for one message.


def _open_descriptors() -> list[int]:
    numbers = [int(name) for name in os.listdir("/proc/self/fd")]
    return [number for number in numbers if os.path.lexists(f"/proc/self/fd/{number}")]  # Less the listing's own.


def _confinement(pid: int) -> tuple[object, ...]:
    """What a copy would have from the gate, and could not take over from this process."""
    return os.sched_getaffinity(pid), os.readlink(f"/proc/{pid}/ns/mnt"), os.readlink(f"/proc/{pid}/ns/pid")


def _program(words: list[str]) -> list[str]:
    """Python's options, and the script or module."""
    return next((words[: index + 1] for index, word in enumerate(words) if not word.startswith("-")), words)


def _package_of(program: list[str]) -> str:
    """The top package of a module, or the installed one that holds a script. Empty if there is none."""
    *options, name = program[1:] if program[0] == "-u" and os.environ.get("PYTHONUNBUFFERED") else program
    if options == ["-m"]:
        return name.partition(".")[0]
    is_script = not options and os.path.isfile(name)
    return os.path.abspath(name).partition("-packages/")[2].partition("/")[0] if is_script else ""


def _inheritance(words: list[str], descriptors: list[int], program: object) -> dict[str, object]:
    umask = os.umask(0)
    os.umask(umask)
    limits = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
    return {
        "words": words,
        "cwd": os.getcwd(),
        "env": {**os.environ, PARENT: json.dumps(program)},
        "descriptors": descriptors,
        "umask": umask,
        "limits": {limit: resource.getrlimit(limit) for limit in limits},
        "ignored": [int(number) for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN],
    }


def _ask(gate: socket.socket, words: list[str], descriptors: list[int]) -> bool:
    """Whether a copy has taken over."""
    gate_pid, _, _ = struct.unpack("3i", gate.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if _confinement(os.getpid()) != _confinement(gate_pid):
        return False
    env = {name: value for name, value in os.environ.items() if not is_per_run(name)}
    if is_spawned(words):
        (command, cwd), package = json.loads(os.environ[PARENT]), "multiprocessing"
    else:
        command, cwd, package = [sys.executable, *_program(words)], os.getcwd(), _package_of(_program(words))
    if command[0] != sys.executable:
        return False
    key = [command, cwd, {name: value for name, value in env.items() if not may_differ(name)}]
    request = {"command": command, "cwd": cwd, "env": env, "key": key, "package": package}
    gate.sendall(json.dumps(request, ensure_ascii=False).encode() + b"\n")
    if not gate.recv(1):
        return False
    data = marshal.dumps(_inheritance(words, descriptors, (command, cwd)))
    socket.send_fds(gate, [struct.pack("Q", len(data))], descriptors)
    gate.sendall(data)
    return True


def _end_as(status: int) -> None:
    if os.WIFSIGNALED(status):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # SIGKILL has no handler.
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        signal.raise_signal(os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def _stand_in(keeper: socket.socket, descriptors: list[int]) -> None:
    """Returns only if the copy never started."""
    with keeper.makefile("rb") as lines:
        started = lines.readline()
        if not started:
            return
        pid = json.loads(started)["pid"]

        def pass_on(number: int, _: object) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

        for number in signal.valid_signals() - _NOT_PASSED_ON:
            signal.signal(number, pass_on)
        for descriptor in descriptors:  # Or a pipe would stay open after the copy has closed it.
            os.close(descriptor)
        try:
            status = json.loads(lines.readline())["status"]
        except (OSError, ValueError):
            status = signal.SIGKILL
    _end_as(status)


def hand_over(gate_name: str) -> None:
    """Returns if this process must do the work itself."""
    with open("/proc/self/cmdline", "rb") as line:
        words = [os.fsdecode(word) for word in line.read().split(b"\0")[1:-1]]
    descriptors = _open_descriptors()
    is_program = not all(word.startswith("-") for word in words) and not {"-", "-c"} & set(_program(words))
    is_program = is_program or (is_spawned(words) and PARENT in os.environ)
    is_under_mpi = "PMIX_RANK" in os.environ or "PMI_RANK" in os.environ  # MPI knows its ranks by their process ids.
    written = os.environ.get("GRADGATE_VIEW", "") + "/written"  # A server has not seen what this run has installed.
    has_installed = any(os.path.isdir(written + folder) for folder in sys.path if folder.endswith("-packages"))
    if not is_program or is_under_mpi or has_installed or len(descriptors) > _MOST_DESCRIPTORS:
        return
    with socket.socket(socket.AF_UNIX) as gate, contextlib.suppress(OSError, UnicodeError):
        gate.connect("\0" + gate_name)
        if _ask(gate, words, descriptors):
            _stand_in(gate, descriptors)
