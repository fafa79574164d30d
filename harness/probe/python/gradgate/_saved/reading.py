"""Writes `saved.json`. Each process tries as it leaves, so the last one to save has its say."""

from __future__ import annotations

import json
import os
from collections import Counter

from gradgate import _starts
from gradgate._saved import finding
from gradgate._settings import settings
from gradgate._trace import Record

_VERSION = 1

step_times: dict[int, int] = {}  # When each step ended, on the clock of the files. Only a rank knows.


def _tensors(files: list[finding.Stamp], most_copies: int) -> list[Record]:
    """A key comes again in the file of each rank, and in each older checkpoint. Only the newest are of use."""
    from gradgate._probe.sketch import DTYPES, describe
    from gradgate._probe.weights import pieces_of
    from gradgate._saved.formats import tensors_in

    found: list[Record] = []
    copies: Counter[str] = Counter()
    for path, _, _ in files:
        file, before = finding.shown(path), len(found)
        has_tensors = False
        for key, tensor in tensors_in(path):
            has_tensors = True
            copies[key] += 1
            if copies[key] <= most_copies and (tensor.dtype in DTYPES or tensor.is_complex()):
                fields = next(iter(describe(pieces_of(tensor), digest=False)), {"shape": [0]})
                found.append({"file": file, "key": key, **fields})
        if has_tensors and len(found) == before:
            break
    return found


def _checkpoint(name: str, files: list[finding.Stamp], ranks: int) -> Record:
    record: Record = {"name": name, "files": len(files)}
    if files and step_times:
        record["written_after"] = max((step for step, time in step_times.items() if time <= files[0][1]), default=0)
    try:
        record["tensors"] = _tensors(files, ranks)
    except Exception as error:
        record["error"] = f"{type(error).__name__}: {error}"[:300]
    return record


def read_saved(folder: str, *, was_stopped: bool) -> None:
    named = settings().saved
    ranks = _starts.ended_ranks(folder)
    if not ranks or (was_stopped and max(step_times, default=0) == settings().stop_at_checkpoint):
        return
    found = {finding.shown(named): finding.named_checkpoint(named)} if named else finding.usual_checkpoints()
    if not found:
        return
    stamps = [list(stamp) for files in found.values() for stamp in files]
    with open(os.path.join(folder, "saved.json"), "a+") as file:
        _starts.hold(file.fileno())
        file.seek(0)
        earlier = json.loads(file.read() or "{}")
        if earlier.get("stamps") == stamps:
            return
        checkpoints = [_checkpoint(name, files, ranks) for name, files in found.items()]
        record = {"format": "gradgate-saved", "version": _VERSION, "stamps": stamps}
        file.truncate(0)
        json.dump({**record, "was_stopped": was_stopped, "checkpoints": checkpoints}, file)
