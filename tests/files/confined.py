"""Runs a command as a strict container would: with no privilege, no namespaces and no mounts."""

import ctypes
import errno
import os
import struct
import subprocess
import sys

NOBODY = 65534
PR_CAPBSET_DROP, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 24, 22, 38
FORBIDDEN = {"unshare": 272, "setns": 308, "mount": 165, "fsopen": 430, "ptrace": 101}
if os.environ.pop("NO_GUARD", ""):
    FORBIDDEN["seccomp"] = 317

libc = ctypes.CDLL(None)
if os.getuid() == 0:
    # In a checkout that only root can read, it stays that user, with none of root's powers.
    reads_all = ["sh", "-c", "gradgate --version && python -c ''"]
    can_leave = subprocess.run(reads_all, user=NOBODY, group=NOBODY, capture_output=True, check=False).returncode == 0
    if can_leave:
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", os.environ["HOME"]], check=True)
    for capability in range(64):
        libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)
    if can_leave:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)

code = [(0x20, 0, 0, 0)]  # Loads the call's number.
for number in FORBIDDEN.values():
    code += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM)]
code.append((0x06, 0, 0, 0x7FFF0000))
instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in code))
assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert libc.prctl(PR_SET_SECCOMP, 2, struct.pack("HP", len(code), ctypes.addressof(instructions)), 0, 0) == 0
assert libc.unshare(0x10000000) != 0
os.environ["LSAN_OPTIONS"] = "detect_leaks=0"  # The leak checker of a sanitized build needs ptrace.
os.execvp(sys.argv[1], sys.argv[1:])
