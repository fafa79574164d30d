"""A run in lock-step takes the reference's weights under every wrapper, and still records its own updates."""

import json

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from trainings import assert_same, batch, loss_of, network, train

RATE = 0.3  # Three times the reference's.


def too_fast(model):
    train(model, optimizer=torch.optim.SGD(model.parameters(), lr=RATE))


def plain():
    too_fast(network())


def ddp():
    too_fast(DistributedDataParallel(network()))


def zero_redundancy():
    model = DistributedDataParallel(network())
    train(model, optimizer=ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=RATE))


def fsdp1():
    too_fast(FullyShardedDataParallel(network(), device_id=torch.device("cpu")))


def fsdp2():
    too_fast(fully_shard(network(), mesh=init_device_mesh("cpu", (dist.get_world_size(),))))


def tensor_parallel():
    plan = {"0": ColwiseParallel(use_local_output=False), "2": RowwiseParallel()}
    too_fast(parallelize_module(network(), init_device_mesh("cpu", (2,)), plan))


def master_copies():
    model = network()
    masters = [weight.detach().clone().requires_grad_() for weight in model.parameters()]
    optimizer = torch.optim.SGD(masters, lr=RATE)
    for step in range(3):
        loss_of(model, step).backward()
        for master, weight in zip(masters, model.parameters()):
            master.grad = weight.grad
        optimizer.step()
        model.zero_grad()
        for master, weight in zip(masters, model.parameters()):
            weight.data.copy_(master)


@pytest.fixture
def in_lock_step(probed, tmp_path):
    def run(training, ranks=1, **settings):
        def one(training, ranks, role):
            given = {"lock_step": True, role: str(tmp_path / "weights"), **settings}
            return probed(training, ranks, GRADGATE_SETTINGS=json.dumps(given))

        return one(train, 1, "record"), one(training, ranks, "replay")

    return run


@pytest.mark.parametrize(
    ("training", "ranks"),
    [(plain, 1), (master_copies, 1), (ddp, 2), (zero_redundancy, 2), (fsdp1, 2), (fsdp2, 2), (tensor_parallel, 2)],
)
def test_wrong_updates_are_recorded_and_reach_no_later_gradient(in_lock_step, training, ranks):
    reference, run = in_lock_step(training, ranks)
    assert_same(run, reference, kinds=["gradient"])
    assert run.fact("lock_step") == 2  # The last step's weights stay the run's own.
    step = 1 if run.fact("master_weights") else 3
    for name, before in reference.sketches("parameter", step - 1).items():
        update = reference.sketches("parameter", step)[name] - before
        torch.testing.assert_close(run.sketches("parameter", step)[name] - before, 3 * update, rtol=1e-3, atol=1e-5)


def test_lock_step_ends_where_the_weights_no_longer_fit(in_lock_step):
    reference, run = in_lock_step(plain, byte_limit=1000)
    assert reference.fact("lock_step") == run.fact("lock_step") == 1
    assert_same(run, reference, kinds=["gradient"], steps=[1, 2])


def test_the_checksum_of_the_outputs_ignores_order_and_split_but_not_one_bit(probed):
    def outputs(arrange):
        def training():
            model = torch.nn.PReLU()  # Works on each element alone, so no kernel rounds by the batch's size.

            def update(model, optimizer, step):
                for rows in arrange(batch()):
                    model(rows).sum().backward()
                optimizer.step()

            train(model, steps=1, update=update)

        return probed(training, GRADGATE_SETTINGS='{"lock_step": true}').records("step")[0]["outputs"]

    def with_one_bit_changed(rows):
        rows.view(torch.int32)[0, 0] += 1
        return [rows]

    assert outputs(lambda rows: [rows]) == outputs(lambda rows: rows.flip(0).chunk(3)) != outputs(with_one_bit_changed)


def test_a_shake_moves_a_gradient_by_the_size_of_the_parts_that_cancel_in_it(probed):
    def training():
        model = torch.nn.Linear(1, 1)
        signs = torch.tensor([1.0] * 500 + [-1.0] * 500)

        def update(model, optimizer, step):
            (model(torch.ones(1000, 1))[:, 0] * signs).sum().backward()
            optimizer.step()

        train(model, steps=1, update=update)

    shaken = probed(training, GRADGATE_SETTINGS='{"shake": 0.004}')
    assert probed(training).records("tensor", kind="gradient", name="bias")[0]["norm"] == 0
    assert 0.25 * 0.004 * 500 < shaken.records("tensor", kind="gradient", name="bias")[0]["norm"] < 2 * 0.004 * 500
