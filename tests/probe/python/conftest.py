"""Runs a function as the ranks of a probed training, each forked from here so that torch is imported once."""

import base64
import json
import multiprocessing
import os
import struct
from itertools import count

import pytest
import torch
import torch._dynamo

from gradgate import _session

torch.set_num_threads(1)
_session.watch_imports()


class Run:
    def __init__(self, folder, statuses):
        self.folder, self.statuses = folder, statuses
        self.ranks = [list(map(json.loads, path.read_text().splitlines())) for path in sorted(folder.glob("rank-*"))]

    def records(self, type_, rank=0, **fields):
        return [r for r in self.ranks[rank] if r["type"] == type_ and fields.items() <= r.items()]

    def steps(self):
        return [record["step"] for record in self.records("step")]

    def fact(self, name):
        found = self.records("fact", name=name)
        return found[-1]["value"] if found else None

    def scalar(self, name):
        return {record["step"]: record["value"] for record in self.records("scalar", name=name)}

    def rows(self, step):
        return [row for record in self.records("samples", step=step) for row in record["rows"]]

    def sketches(self, kind, step):
        """By name, summed over the distinct pieces of all ranks."""
        pieces = {}
        for rank in range(len(self.ranks)):
            for record in self.records("tensor", rank, kind=kind, step=step):
                place = str([record.get(key) for key in ("offset", "size", "range", "partial")])
                sketch = struct.unpack("<128d", base64.b64decode(record["sketch"]))
                pieces.setdefault(record["name"], {})[place] = torch.tensor(sketch, dtype=torch.float64)
        return {name: sum(places.values()) for name, places in pieces.items()}


def as_rank(training, environment, store):
    os.environ.update(environment)
    if "GRADGATE_TRACE" in environment:
        _session.start()
    torch.manual_seed(0)
    if store is not None:
        rank, size = int(environment["RANK"]), int(environment["WORLD_SIZE"])
        torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    training()
    if store is not None:
        torch.distributed.barrier()


@pytest.fixture
def probed(tmp_path):
    numbers = count()

    def run(training, ranks=1, *, healthy=True, probe=True, **variables):
        folder = tmp_path / f"run-{next(numbers)}"
        folder.mkdir()
        common = {"WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": "lo", **variables}
        if probe:
            common["GRADGATE_TRACE"] = str(folder)
        store = folder / "store" if ranks > 1 else None
        fork = multiprocessing.get_context("fork")
        children = [
            fork.Process(target=as_rank, args=(training, {**common, "RANK": str(r)}, store)) for r in range(ranks)
        ]
        for child in children:
            child.start()
        for child in children:
            child.join(120)
            child.kill()
        result = Run(folder, [child.exitcode for child in children])
        if healthy:
            assert result.statuses == [0] * ranks
            assert [rank[-1] for rank in result.ranks] == [{"type": "end"}] * (ranks if probe else 0)
        return result

    return run


@pytest.fixture
def pinned(probed, tmp_path):
    """Runs a reference that records, and a candidate that replays it."""
    numbers = count()

    def run(training, ranks=2, accumulation=2, *, reference=(1, 1), steps=3, candidate=None, **settings):
        folder = str(tmp_path / f"recording-{next(numbers)}")

        def one(training, ranks, accumulation, **own):
            given = json.dumps({"pin": ["weights", "samples", "noise"], **settings, **own})
            variables = {"GRADGATE_SETTINGS": given, "GRADGATE_STEPS": str(steps), "ACCUMULATION": str(accumulation)}
            return probed(training, ranks, **variables)

        return one(training, *reference, record=folder), one(candidate or training, ranks, accumulation, replay=folder)

    return run
