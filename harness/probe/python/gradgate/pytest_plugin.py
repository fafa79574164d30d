"""Shows the cells of a scenario as tests. The selected cells of a file run as one gate, so they share references."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

_REPORT_VERSION = 1
_SESSION = uuid.uuid4().hex


class GateWarning(UserWarning):
    """What the gate warns of in a cell."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "gradgate_scenarios",
        "patterns of the files to collect as gradgate scenarios",
        type="args",
        default=["*.gradgate.yaml", "*.gradgate.yml"],
    )
    group = parser.getgroup("gradgate")
    group.addoption("--gradgate-out", default="gradgate-out", metavar="DIR", help="where the reports go")
    group.addoption(
        "--gradgate-args", default="", metavar="ARGS", help="for `gradgate run`, such as '--strict --jobs 2'"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gradgate: a cell of a gradgate scenario")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Tells pytest-xdist's workers which session they are of. Its own `--testrunuid` may be the same every time."""
    node.workerinput["gradgate_session"] = _SESSION


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> ScenarioFile | None:
    if any(file_path.match(pattern) for pattern in parent.config.getini("gradgate_scenarios")):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


def _gradgate(*arguments: str) -> subprocess.CompletedProcess[str]:
    """Runs the program, with pytest's own environment first on PATH: a scenario's `python` is then this one."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    program = shutil.which("gradgate", path=path)
    if program is None:
        return subprocess.CompletedProcess(arguments, 2, "", "the gradgate program is not on PATH")
    command = [program, *arguments]
    with subprocess.Popen(
        command,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as gate:
        try:
            stdout, stderr = gate.communicate()
        except BaseException:  # Ctrl-C or a timeout plugin. Asked politely, the gate leaves a partial report.
            gate.terminate()
            gate.communicate()
            raise
    return subprocess.CompletedProcess(command, gate.returncode, stdout, stderr)


@dataclass
class _Outcome:
    cells: dict[str, Any]
    skips_fail: bool = False
    error: str = ""


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[CellItem]:
        planned = _gradgate("plan", str(self.path), "--json", *self._plan_arguments())
        if planned.returncode != 0:
            raise self.CollectError(planned.stderr)
        (scenario,) = json.loads(planned.stdout)["scenarios"]
        self.size = len(scenario["cells"])
        for cell in scenario["cells"]:
            item = CellItem.from_parent(self, name=cell["id"].removeprefix(scenario["name"] + "/"), cell_id=cell["id"])
            item.add_marker("gradgate")
            yield item

    def _arguments(self) -> list[str]:
        return shlex.split(self.config.getoption("gradgate_args"))

    def _plan_arguments(self) -> list[str]:
        """Those of the user's arguments that decide which cells there are."""
        words = self._arguments()
        names = ("--set", "--only")
        before = ["", *words]
        return [word for i, word in enumerate(words) if word.partition("=")[0] in names or before[i] in names]

    @cached_property
    def out(self) -> Path:
        unique = hashlib.sha256(self.nodeid.encode() or bytes(self.path)).hexdigest()[:6]
        folder = self.config.invocation_params.dir / str(self.config.getoption("gradgate_out"))
        return folder / f"{self.path.name.partition('.')[0]}-{unique}"

    @cached_property
    def outcome(self) -> _Outcome:
        ids = [item.cell_id for item in self.session.items if isinstance(item, CellItem) and item.path == self.path]
        everything = len(ids) == self.size
        self.out.parent.mkdir(parents=True, exist_ok=True)
        # Under pytest-xdist the first worker runs the gate for all, and leaves word of it in the lock.
        run = getattr(self.config, "workerinput", {}).get("gradgate_session")
        with open(f"{self.out}.lock", "a+", encoding="utf-8") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lock.seek(0)
            last = json.loads(lock.read() or "{}")
            if run is None or last.get("run") != run:
                only = [] if everything else [f"--only={cell_id}" for cell_id in ids]
                ran = _gradgate("run", str(self.path), *self._arguments(), *only, "--out", str(self.out))
                error = "" if ran.returncode in (0, 1, 3) else f"exit status {ran.returncode}\n{ran.stderr[-4000:]}"
                last = {"run": run, "error": error}
                lock.truncate(0)
                json.dump(last, lock)
            if last["error"]:
                return _Outcome({}, error=f"gradgate run ended with {last['error']}")
            if not (self.out / "report.json").exists():
                return _Outcome({}, error=f"gradgate run could not write its report to {self.out}")
            report = json.loads((self.out / "report.json").read_text(encoding="utf-8"))
        if report["schema_version"] != _REPORT_VERSION:
            return _Outcome({}, error="the gradgate program and this plugin are of different versions")
        verdicts = [cell["verdict"] for cell in report["cells"]]
        gated_nothing = everything and report["verdict"] == "inconclusive" and "inconclusive" not in verdicts
        return _Outcome({cell["id"]: cell for cell in report["cells"]}, report["strict"] or gated_nothing)


class CellItem(pytest.Item):
    def __init__(self, *, cell_id: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cell_id = cell_id

    def runtest(self) -> None:
        scenario = self.parent
        assert isinstance(scenario, ScenarioFile)
        outcome = scenario.outcome
        cell = outcome.cells.get(self.cell_id)
        if cell is None:
            pytest.fail(outcome.error or "the gate ended before it ran this cell", pytrace=False)
        for warning in cell["warnings"]:
            warnings.warn_explicit(_printable(warning), GateWarning, str(self.path), 1)
        if cell["verdict"] == "skipped":
            if not outcome.skips_fail:
                raise pytest.skip.Exception(_printable(cell["explanation"]), _use_item_location=True)
            pytest.fail(
                "skipped under --strict, or with every other split layout: " + _printable(cell["explanation"]),
                pytrace=False,
            )
        if not cell["as_expected"]:
            expected = cell["expected"] if isinstance(cell["expected"], str) else " or ".join(cell["expected"])
            lines = [f"{cell['verdict']}, expected {expected}: {cell['explanation']}", cell["repro"]]
            pytest.fail("\n".join(map(_printable, [*lines, str(scenario.out / "report.html")])), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.cell_id


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
