"""Whose failure is whose, and which processes leave a file."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from trainings import batch, loss_of, network, train

import gradgate
from gradgate._probe import sketch


def test_the_probes_own_failure_is_recorded_and_the_training_goes_on(probed, capfd):
    def training():
        sketch._measured = lambda piece: 1 / 0
        train()
        print("finished", flush=True)

    run = probed(training, healthy=False)
    assert (run.statuses, capfd.readouterr().out) == ([0], "finished\n")
    assert run.ranks[0][-1]["type"] == "probe_error"
    assert run.ranks[0][-1]["message"].startswith("ZeroDivisionError")


def test_the_trainings_failure_is_recorded_as_its_own(probed):
    def training():
        train(steps=1)
        network()(torch.zeros(2, 2))

    run = probed(training, healthy=False)
    assert (run.statuses, run.steps(), run.ranks[0][-1]["type"]) == ([1], [1], "error")
    *frames, last = run.ranks[0][-1]["message"].splitlines()
    assert last.startswith("RuntimeError: mat1 and mat2")
    assert "in training" in str(frames)
    assert "hooks.py" not in str(frames)


def test_a_weight_whose_elements_cannot_be_read_does_not_crash_the_training(probed):
    class Opaque(torch.Tensor):
        @staticmethod
        def __new__(cls, shape):
            return torch.Tensor._make_wrapper_subclass(cls, shape)

        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            plain = [torch.zeros(arg.shape) if isinstance(arg, cls) else arg for arg in args]
            return cls(args[0].shape) if function is torch.ops.aten.detach.default else function(*plain, **kwargs or {})

    def training():
        model = network()
        model.opaque = torch.nn.Parameter(Opaque((3,)))
        train(model)

    run = probed(training, healthy=False)
    assert run.statuses == [0]
    assert run.records("probe_error")[0]["message"] == "the elements of a tensor of class Opaque cannot be read"


def test_a_launcher_and_a_data_loaders_workers_leave_no_file(probed):
    def rank(index):
        model = network()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            for rows in DataLoader(list(batch()), 3, num_workers=1, collate_fn=lambda rows: loss_of(model).item()):
                assert rows > 0
                train(model, 1, optimizer=optimizer)

    run = probed(lambda: torch.multiprocessing.start_processes(rank, start_method="fork"))
    assert (len(run.ranks), run.steps()) == (1, [1, 2, 3, 4])


def test_two_trainings_as_one_rank_at_once_are_refused(probed):
    def training():
        both = torch.multiprocessing.get_context("fork").Barrier(2)
        torch.multiprocessing.start_processes(lambda _: (train(), both.wait()), nprocs=2, start_method="fork")

    run = probed(training, healthy=False)
    assert run.statuses == [0]
    assert "two processes trained as rank 0" in run.records("probe_error")[0]["message"]


def test_the_stack_signal_writes_the_stacks(probed):
    def waiting_here():
        train(steps=1)
        header = Path(os.environ["GRADGATE_TRACE"], "rank-0.jsonl").read_text().splitlines()[0]
        os.kill(os.getpid(), int(header.rpartition(":")[2].rstrip("}")))

    assert "in waiting_here" in (probed(waiting_here).folder / "stack-0.txt").read_text()


def test_python_starts_without_torch_and_with_the_users_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("theirs = True")
    path = f"{Path(gradgate.__file__).parents[1]}:{tmp_path}"
    code = "import sys, gradgate, sitecustomize; gradgate.record('a', 1)\n"
    code += "print(sitecustomize.theirs, 'torch' in sys.modules)"
    environment = {**os.environ, "PYTHONPATH": path, "GRADGATE_TRACE": str(tmp_path / "trace")}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, stderr=subprocess.STDOUT)
        == b"True False\n"
    )
    assert not (tmp_path / "trace").exists()
