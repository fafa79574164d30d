"""The table of patches, under a PyTorch that has changed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import Run
from trainings import loss_of, network, train

import gradgate
from gradgate._probe.hooks import watched

PACKAGE = Path(gradgate.__file__).parent
CAPABILITIES = ["pins", "study", "lock_step", "full_precision", "resume", "loss_scale", "follow"]


def under(change, folder, training="train()"):
    """Trains in a new interpreter, whose PyTorch is changed before the probe sees it."""
    code = f"""
import os, sys, torch
{change}
from gradgate import _session
os.environ["GRADGATE_TRACE"] = sys.argv[1]
_session.watch_imports()
_session.start()
from trainings import *
{training}
"""
    subprocess.run([sys.executable, "-c", code, folder], cwd=Path(__file__).parent, check=True)
    return Run(folder, [0])


def test_every_patch_fits_this_environment_and_is_in_the_trace(probed):
    run = probed(train)
    assert (run.fact("unfit_patches"), run.fact("capabilities")) == ([], CAPABILITIES)
    assert "torch.nn.Module.__call__" in run.fact("patches")["steps"]
    found = json.loads(subprocess.check_output([sys.executable, "-m", "gradgate._patches"]).splitlines()[-1])
    assert (found["unfit"], found["untested"]) == ([], [])
    assert {"cuda_tensors", "fsdp1", "fsdp2", "pipelining", "accelerate", "rollouts"} <= {*found["fitting"]}


def test_a_patch_that_does_not_fit_takes_away_its_own_feature_and_those_that_need_it(tmp_path):
    change = """
del torch.utils.data.dataloader._BaseDataLoaderIter._next_index
torch.amp.GradScaler.unscale_ = lambda self, group, optimizer: None
import torch.distributed.pipelining
del torch.distributed.pipelining.stage._PipelineStageBase.scale_grads
del torch.ao.quantization.FakeQuantizeBase
"""
    run = under(change, tmp_path)
    assert {entry["feature"]: entry["target"].rpartition(".")[2] for entry in run.fact("unfit_patches")} == {
        "loaders": "_next_index",
        "pins": "_next_index",
        "census": "_next_index",
        "epoch_end": "_next_index",
        "warm_up": "_next_index",
        "loss_scale": "unscale_",
        "pipelining": "scale_grads",
    }
    assert run.fact("capabilities") == ["study", "lock_step", "full_precision", "resume", "follow"]
    assert "loaders" not in run.fact("patches")
    assert (run.steps(), len(run.sketches("gradient", 3)), run.ranks[0][-1]) == ([1, 2, 3], 4, {"type": "end"})


@pytest.mark.parametrize(
    ("change", "training", "named"),
    [
        ("del torch._C._are_functorch_transforms_active", "", "_are_functorch_transforms_active"),
        (
            "import torch.distributed.fsdp as fsdp; del fsdp.FullyShardedDataParallel.clip_grad_norm_",
            "kept = object.__new__(fsdp.FullyShardedDataParallel); train()",
            "clip_grad_norm_",
        ),
        (
            "import torch.distributed.fsdp as fsdp; fsdp.FullyShardedDataParallel.clip_grad_norm_ = lambda *a, **k: 0",
            "train(); fsdp.FullyShardedDataParallel.clip_grad_norm_(None, limit=1)",
            "arguments that the probe does not know",
        ),
    ],
)
def test_a_required_patch_that_does_not_fit_is_the_probes_error(tmp_path, change, training, named):
    assert named in under(change, tmp_path, training).records("probe_error")[0]["message"]


def test_a_watcher_that_a_call_does_not_fit_says_so_unless_the_call_was_wrong(probed):
    def training():
        with pytest.raises(TypeError):
            torch.nn.utils.clip_grad_norm_()
        train()
        torch._VF.dropout(input=torch.ones(1), p=0.0, train=False)
        torch._VF.dropout(x=torch.ones(1), p=0.0, train=False)  # Torch takes NumPy's names too.

    run = probed(training)
    assert [(e["feature"], e["target"]) for e in run.fact("unfit_patches")] == [
        ("noise", "torch._VF.dropout"),
        ("pins", "torch._VF.dropout"),
    ]


@pytest.mark.parametrize("error", [ValueError(), StopIteration()])
@pytest.mark.parametrize("catches", [False, True])
def test_an_exception_reaches_the_watcher_and_then_the_caller(probed, error, catches):
    def training():
        heard = []

        def watcher():
            try:
                yield None
            except Exception as raised:
                heard.append(raised)
                if not catches:
                    raise

        def fail():
            raise error

        with pytest.raises(type(error)) as caught:
            watched(fail, watcher)()
        assert heard == [error] == [caught.value]
        assert "watcher" not in [entry.name for entry in caught.traceback]
        train()

    probed(training)


def test_a_forward_pass_that_raises_gives_the_script_its_generators_back(probed):
    def training():
        import random

        def update(model, optimizer, step):
            state = random.getstate()
            with pytest.raises(RuntimeError):
                model(torch.zeros(2, 2))
            assert random.getstate() == state
            loss_of(model).backward()
            optimizer.step()

        train(network(), 2, update)

    probed(training, GRADGATE_SETTINGS=json.dumps({"pin": ["noise"]}))


def test_what_watches_imports_nothing_that_steers():
    files = list((PACKAGE / "_probe").glob("*.py"))
    assert files
    assert [file.name for file in files if "_steering" in file.read_text()] == []


def test_the_probe_changes_no_bit_draws_no_random_number_and_adds_no_collective(tmp_path):
    """The bare run is another interpreter, which never had the probe on its path."""
    script = Path(__file__).with_name("layouts.py")
    bare = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"GLOO_SOCKET_IFNAME": "lo"}
    probing = {**bare, "PYTHONPATH": str(PACKAGE.parent), "GRADGATE_TRACE": str(tmp_path), "GRADGATE_DEVICE": "auto"}
    for name, environment in (("bare", bare), ("probed", probing)):
        subprocess.run([sys.executable, script, tmp_path / name], env=environment, check=True)
    assert Run(tmp_path, []).steps() == list(range(1, 13))
    for rank in range(2):
        seen, plain = (torch.load(tmp_path / f"{name}-{rank}") for name in ("probed", "bare"))
        assert (seen.pop("is_patched"), plain.pop("is_patched")) == (True, False)
        assert plain["collectives"] > 12
        torch.testing.assert_close(seen, plain, rtol=0, atol=0)
