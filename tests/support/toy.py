"""Prints a training's log without training: `toy.py MODE MICRO_BATCH`. Most modes go wrong only when split."""

import os
import random
import signal
import socket
import subprocess
import sys
import time

mode, micro_batch = sys.argv[1], int(sys.argv[2])
rank, world_size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
trouble = mode if micro_batch < 12 else ""
scale = float(os.environ.get("TOY_SCALE", "1"))


def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


if mode == "silent":
    sys.exit(0)
if mode == "input":
    assert sys.stdin.read() == ""
if mode == "port" and rank == 0:
    listener = socket.create_server((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
if mode == "detach":
    subprocess.Popen(["sh", "-c", "sleep 300 &"], start_new_session=True)
if trouble == "slow_start":
    time.sleep(3)
if trouble == "stopped":
    if rank == 0:
        compute(300)
    os.kill(os.getpid(), signal.SIGSTOP)
if trouble == "half":
    scale /= world_size
if mode == "unseeded":
    scale *= random.uniform(1, 2)

for step in range(1, 6):
    if step == 3:
        if trouble == "early":
            break
        if trouble == "crash" and rank == world_size - 1:
            raise ValueError("no such row")
        if trouble in ("crash", "stall"):
            time.sleep(300)
        if trouble == "compute":
            compute(1.5)
        if trouble == "flood" and rank == 0:
            for _ in range(1100):
                sys.stdout.buffer.write((b"\xff\xfe\x1b[31m" + b"x" * 1016 + b"\n") * 1024)
    if mode in ("paced", "port"):
        time.sleep(0.05)
    loss = float("nan") if mode == "nan" else scale * 7 / (step + 0.3)
    if rank == 0:
        print(f"step {step} loss {loss:.7f} grad_norm {scale * 3 / (step + 0.1):.7f}")
