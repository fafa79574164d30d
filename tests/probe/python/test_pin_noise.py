"""Weights and random draws are the same in every layout."""

import copy
import random
import threading
from itertools import chain, repeat

import pytest
import torch
import torch.distributed as dist
from pinning import assert_pinned, fit, layout
from test_layouts import ddp, fsdp1, fsdp2_after_an_evaluation, tensor_parallel, zero_redundancy
from test_pin_rows import drawn_in_the_loop, shuffled
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from trainings import NAMES, assert_same, batch, loss_of, network, train


def unseeded(training):
    return lambda: (torch.seed(), training())


@pytest.mark.parametrize("training", [ddp, zero_redundancy, fsdp2_after_an_evaluation, fsdp1, tensor_parallel])
@pytest.mark.parametrize("sharded_records", [False, True])
def test_weights_pass_between_one_device_and_any_wrapper(pinned, training, sharded_records):
    whole, sharded = unseeded(train), unseeded(training)
    if sharded_records:
        reference, candidate = pinned(sharded, 1, reference=(2, 1), candidate=whole, pin=["weights"])
    else:
        reference, candidate = pinned(whole, 2, candidate=sharded, pin=["weights"])
    assert_same(candidate, reference)
    assert candidate.fact("pinned") == ["weights"]
    own, given = (candidate.sketches(kind, 0) for kind in ("own_parameter", "parameter"))
    assert [name for name in NAMES if not torch.allclose(own[name], given[name])] == NAMES


def test_teachers_buffers_masters_and_loose_tensors_are_pinned_too(pinned):
    def training():
        model, teacher, scale = network(), nn.Linear(5, 3), torch.rand((), requires_grad=True)
        model.register_buffer("shift", torch.rand(3))
        average = copy.deepcopy(model)

        def update(model, optimizer, step):
            (scale * model(batch()) + model.shift - teacher(batch()) - average(batch())).square().mean().backward()
            optimizer.step()

        train(model, 3, update, torch.optim.SGD([*model.parameters(), scale], lr=0.1))

    def with_masters():
        model = network()
        masters = [weight.detach().clone().requires_grad_() for weight in model.parameters()]

        def update(model, optimizer, step):
            loss_of(model).backward()
            optimizer.step()
            for master, weight in zip(masters, model.parameters()):
                weight.data.copy_(master)

        train(model, 3, update, torch.optim.SGD(masters, lr=0.1))

    for script in (training, with_masters):
        assert_same(*pinned(unseeded(script), 1, pin=["weights"]))


def test_a_weight_of_another_shape_is_named(pinned):
    _, candidate = pinned(lambda: train(nn.Linear(5, 3)), 1, candidate=lambda: train(nn.Linear(5, 4)), pin=["weights"])
    assert (candidate.fact("pin_trouble")["place"], candidate.fact("pinned")) == ("weight", None)


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
        self.attention = nn.MultiheadAttention(4, 1, dropout=0.3, batch_first=True)
        self.recurrent = nn.LSTM(4, 4, 2, dropout=0.3, batch_first=True)
        self.spread, self.head = nn.Linear(4, 4), nn.Linear(4, 3)

    def sampled(self, hidden):
        return hidden + self.spread(hidden).exp() * torch.randn_like(hidden)

    def forward(self, rows):
        hidden = self.layers(rows)[:, None].expand(-1, 2, -1)
        hidden = self.recurrent(self.attention(hidden, hidden, hidden, need_weights=False)[0])[0][:, 1]
        hidden = checkpoint(self.sampled, hidden, use_reentrant=False)
        hidden = hidden + hidden.tanh() * hidden.new_empty(len(hidden), 1).bernoulli_(0.8) * random.random()
        hidden = hidden * torch.randint(1, 9, (len(hidden),))[:, None] + nn.functional.gumbel_softmax(hidden)
        return self.head(hidden + torch.multinomial(torch.ones(len(hidden), 4), 1))


@pytest.mark.parametrize("losses", [shuffled, drawn_in_the_loop])
def test_every_draw_of_a_pass_is_the_same_and_leaves_all_gradients_alive(pinned, losses):
    reference, candidate = pinned(lambda: fit(losses, Noisy))
    assert_pinned(reference, candidate)
    assert all(record["norm"] > 0 for record in candidate.records("tensor", kind="gradient"))
    assert candidate.fact("batch_norm") == ["layers.1"]
    assert len({candidate.records("fact", rank, name="random_state")[0]["value"] for rank in (0, 1)}) == 2


def test_a_compiled_model_stays_compiled_and_is_pinned(pinned, tmp_path):
    def backend(graph, _):
        (tmp_path / "compiled").touch()
        return graph

    def make():
        model = nn.Sequential(nn.Linear(5, 3), nn.Dropout(0.5))
        return nn.Sequential(torch.compile(model, backend=backend, fullgraph=True) if dist.is_initialized() else model)

    assert_pinned(*pinned(lambda: fit(shuffled, make)))
    assert (tmp_path / "compiled").exists()


def test_another_rate_of_dropout_still_shows(pinned):
    reference, candidate = pinned(lambda: fit(shuffled, lambda: nn.Sequential(network(), nn.Dropout(layout()[0] / 5))))
    with pytest.raises(AssertionError):
        assert_same(candidate, reference, ["gradient"], [1])


def test_pinned_draws_leave_the_scripts_generators_alone(pinned):
    def training():
        model = Noisy()
        before = torch.get_rng_state(), random.getstate()
        train(model, steps=2)
        assert torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()

    assert pinned(training, 1, pin=["noise"])[1].fact("pinned") == ["noise"]


def test_a_draw_that_cannot_be_pinned_is_named(pinned):
    class Drawing(nn.Linear):
        def forward(self, rows):
            return super().forward(torch.poisson(rows.abs()) + torch.rand(5, len(rows)).T)

    _, candidate = pinned(lambda: fit(shuffled, lambda: Drawing(5, 3)))
    (unpinnable,), trouble = candidate.fact("unpinnable"), candidate.fact("pin_trouble")
    assert "poisson" in unpinnable["what"] and "last axis" in trouble["what"]
    assert unpinnable["place"] == trouble["place"] and trouble["place"].startswith("test_pin_noise.py:")


def elsewhere(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


def start_a_loader():
    next(iter(DataLoader(range(4), 2, shuffle=True)))


@pytest.mark.parametrize(
    ("in_first_pass", "in_every_pass", "places"),
    [
        (start_a_loader, None, []),
        (start_a_loader, lambda: torch.rand(1), ["the forward pass"]),
        (lambda: torch.rand(1), None, ["the forward pass"]),
    ],
)
def test_a_draw_by_another_thread_is_named_unless_it_only_loads_batches(pinned, in_first_pass, in_every_pass, places):
    def training():
        model, actions = network(), chain([in_first_pass], repeat(in_every_pass))
        model.register_forward_hook(lambda *_: elsewhere(next(actions)))
        train(model)

    _, candidate = pinned(training, 1, pin=["noise"])
    assert [each["place"] for each in candidate.fact("unpinnable") or []] == places
