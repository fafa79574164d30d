"""The probe must not change how a healthy training ends."""

import os
import subprocess
import sys

import gradgate

# Gloo's threads get the core only while the main thread sleeps, as happens by chance on a loaded machine.
SCRIPT = """
import ctypes, os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(torch.ones(1))
core = {min(os.sched_getaffinity(0))}
for thread in map(int, os.listdir("/proc/self/task")):
    os.sched_setaffinity(thread, core)
    if thread != os.getpid():
        os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
sys.setswitchinterval(100)
dist.all_reduce(torch.ones(1), async_op=True)
dist.destroy_process_group()
ctypes.PyDLL(None).usleep(200_000)  # With the GIL held, which a thread now waits for.
"""


def test_a_gloo_thread_that_is_late_does_not_abort_the_process(tmp_path):
    probe = os.path.dirname(os.path.dirname(gradgate.__file__))
    env = {**os.environ, "PYTHONPATH": probe, "GRADGATE_TRACE": str(tmp_path), "GLOO_SOCKET_IFNAME": "lo"}
    ended = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    assert '"type":"collective"' in (tmp_path / "rank-0.jsonl").read_text()
