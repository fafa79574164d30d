"""What a step is, and which gradients belong to it."""

import copy

import pytest
import torch
from torch import nn
from trainings import NAMES, assert_same, batch, loss_of, network, sketch_of, train

import gradgate


def test_a_step_holds_the_true_gradients_and_the_updated_parameters(probed, tmp_path):
    def update(model, optimizer, step):
        loss = loss_of(model)
        loss.backward()
        gradients = {name: weight.grad.clone() for name, weight in model.named_parameters()}
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
        optimizer.step()
        torch.save((loss.item(), norm.item(), gradients, dict(model.state_dict())), tmp_path / "truth")

    run = probed(lambda: train(steps=1, update=update))
    loss, norm, gradients, parameters = torch.load(tmp_path / "truth")
    torch.testing.assert_close(run.sketches("gradient", 1), {name: sketch_of(gradients[name]) for name in NAMES})
    torch.testing.assert_close(run.sketches("parameter", 1), {name: sketch_of(parameters[name]) for name in NAMES})
    assert norm > 1e-2
    assert [run.scalar(name) for name in ("backward_loss", "grad_norm", "learning_rate")] == [
        {1: loss},
        {1: norm},
        {1: 0.1},
    ]
    assert [run.fact(name) for name in ("precision", "optimizer", "device", "group_size")] == ["fp32", "sgd", "cpu", 1]
    assert run.fact("bytes") == {"parameters": 264, "gradients": 264, "optimizer": 0}


def by_value(model):
    nn.utils.clip_grad_value_(model.parameters(), 1e-4)


def in_two_calls(model):
    norm = nn.utils.get_total_norm([weight.grad for weight in model.parameters()])
    nn.utils.clip_grads_with_norm_(model.parameters(), 1e-3, norm)


@pytest.mark.parametrize("clip", [by_value, in_two_calls])
@pytest.mark.parametrize("closure", [False, True])
def test_gradients_are_taken_before_any_clip_and_after_a_closure(probed, clip, closure):
    def update(model, optimizer, step):
        def compute():
            loss_of(model).backward()
            clip(model)

        optimizer.step(compute if closure else compute())

    assert_same(probed(lambda: train(update=update)), probed(train), ["gradient"], [1])


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("clip", ["no", "unscaled", "scaled"])
def test_a_loss_scale_is_divided_out_and_an_overflow_is_a_skipped_step(probed, fused, clip):
    def training():
        model, scaler = network(), torch.amp.GradScaler("cpu", init_scale=1024)

        def update(model, optimizer, step):
            scaler.scale(loss_of(model, step) * (1e38 if step == 2 else 1)).backward()
            if clip == "unscaled":
                scaler.unscale_(optimizer)
            if clip != "no":
                nn.utils.clip_grad_norm_(model.parameters(), 1e9)
            scaler.step(optimizer)
            scaler.update()

        train(model, 3, update, torch.optim.SGD(model.parameters(), lr=0.1, fused=fused))

    run, plain = probed(training), probed(train)
    assert_same(run, plain, steps=[1, 2])
    assert run.scalar("backward_loss")[2] == plain.scalar("backward_loss")[2]
    assert [record.get("skipped") for record in run.records("step")] == [None, None, True]


@pytest.mark.parametrize("idle_optimizer", [False, True])
def test_two_optimizers_make_one_step(probed, idle_optimizer):
    def training():
        model = network()
        optimizers = [torch.optim.SGD(layer.parameters(), lr=0.1) for layer in (model[0], model[2])]
        model.spare = nn.Identity()
        model.spare.weight = nn.Parameter(torch.zeros(0))
        idle = torch.optim.SGD(model.spare.parameters(), lr=0.1) if idle_optimizer else None
        for step in range(3):
            loss_of(model, step).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return idle

    run, plain = probed(training), probed(train)
    assert_same(run, plain)
    assert run.scalar("backward_loss") == plain.scalar("backward_loss")
    assert [run.rows(step) for step in (1, 2, 3)] == [plain.rows(step) for step in (1, 2, 3)]


def test_an_optimizer_inside_another_makes_no_step_of_its_own(probed):
    class Derived(torch.optim.SGD):
        def step(self):
            super().step()

    def training():
        model = network()
        torch.optim.SGD(model.parameters(), lr=0.1)
        train(model, optimizer=Derived(model.parameters(), lr=0.1))

    assert_same(probed(training), probed(train))


def test_master_weights_that_the_script_keeps_are_followed_through_the_model(probed):
    def training():
        model = network()
        master = [weight.detach().clone().requires_grad_() for weight in model.parameters()]

        def update(model, optimizer, step):
            loss_of(model, step).backward()
            for kept, weight in zip(master, model.parameters()):
                kept.grad = weight.grad
            optimizer.step()
            for kept, weight in zip(master, model.parameters()):
                weight.data.copy_(kept)
            model.zero_grad()

        train(model, 3, update, torch.optim.SGD(master, lr=0.1))

    assert_same(probed(training), probed(train))


def test_a_model_that_its_optimizer_does_not_hold_is_seen_not_to_move(probed):
    def training():
        optimizer = torch.optim.SGD((model := network()).parameters(), lr=0.1)
        model = copy.deepcopy(model)
        train(model, optimizer=optimizer)

    run = probed(training)
    assert list(run.sketches("parameter", 3)) == NAMES
    torch.testing.assert_close(run.sketches("parameter", 3), run.sketches("parameter", 0), rtol=0, atol=0)


def test_the_step_limit_lets_the_last_step_be_logged_and_evaluated(probed, capfd):
    def update(model, optimizer, step):
        loss_of(model).backward()
        optimizer.step()
        with torch.no_grad():
            loss_of(model)
        print("logged", step + 1, flush=True)

    assert probed(lambda: train(steps=100, update=update), GRADGATE_STEPS="2").steps() == [1, 2]
    assert capfd.readouterr().out == "logged 1\nlogged 2\n"


def test_a_recorded_value_belongs_to_the_last_forward_pass(probed):
    def update(model, optimizer, step):
        loss = loss_of(model)
        gradgate.record("before", torch.tensor(step + 1.0, requires_grad=True))
        loss.backward()
        optimizer.step()
        gradgate.record("after", step + 1)
        gradgate.record("chosen", float("nan"), step=7)

    run = probed(lambda: train(steps=2, update=update))
    assert run.scalar("before") == run.scalar("after") == {1: 1, 2: 2}
    assert run.scalar("chosen") == {7: "nan"}
    probed(lambda: train(update=update), probe=False)


def test_samples_do_not_depend_on_padding_order_or_evaluation(probed):
    def training(micro_batches, masked):
        model = nn.Embedding(9, 2, padding_idx=None if masked else 8)
        embed, optimizer = model.forward, torch.optim.SGD(model.parameters(), lr=0.1)
        model.forward = lambda input_ids, attention_mask: embed(input_ids)
        for rows in map(torch.tensor, micro_batches):
            model.eval()(attention_mask=None, input_ids=torch.ones(1, 1).long())
            model.train()(attention_mask=rows != 7 if masked else None, input_ids=rows).sum().backward()
        optimizer.step()

    together = probed(lambda: training([[[1, 0, 2], [3, 8, 8]]], masked=False)).rows(1)
    apart = probed(lambda: training([[[7, 7, 7, 3]], [[7, 1, 0, 2]]], masked=True)).rows(1)
    assert together == apart[::-1]
    assert len(set(together)) == 2
    assert probed(lambda: training([[[1, 2, 0], [4, 8, 8]]], masked=False)).rows(1)[0] not in together


@pytest.mark.parametrize(("precision", "dtype"), [("fp64", torch.float64), ("bf16", torch.bfloat16)])
def test_the_precision_is_the_coarsest_that_the_model_computes_in(probed, precision, dtype):
    class Casting(nn.Linear):
        def forward(self, rows):
            with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
                return super().forward(rows.to(self.weight.dtype)).double()

    stored = torch.promote_types(dtype, torch.float32)
    assert probed(lambda: train(Casting(5, 3).to(stored))).fact("precision") == precision


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Dropout(0.0))
        self.attention = nn.MultiheadAttention(4, 1, dropout=0.5)

    def forward(self, rows):
        hidden = nn.functional.dropout(self.layers(rows), 0.5, self.training)[:, None, None]
        hidden = nn.functional.scaled_dot_product_attention(hidden, hidden, hidden, dropout_p=0.5 * self.training)
        return self.attention(*[hidden[:, 0]] * 3)[0]


def test_dropout_and_batch_norm_are_named_or_taken_out(probed):
    run = probed(lambda: train(Noisy()))
    assert [place.split(":")[0] for place in run.fact("dropout")] == ["attention", "layers.2", "test_steps.py"]
    assert run.fact("batch_norm") == ["layers.1"]
    neutral, evaluating = probed(lambda: train(Noisy()), GRADGATE_NEUTRALIZE="1"), probed(lambda: train(Noisy().eval()))
    assert_same(neutral, evaluating)
    assert [quiet.fact(name) for quiet in (neutral, evaluating) for name in ("dropout", "batch_norm")] == [None] * 4


def test_sparse_gradients_and_tensors_outside_modules_are_recorded(probed):
    def training():
        table, scale = nn.Embedding(9, 2, sparse=True), torch.ones((), requires_grad=True)
        optimizer = torch.optim.SGD([*table.parameters(), scale], lr=0.1)
        (table(batch().gt(0).long()).sum() * scale).backward()
        optimizer.step()

    run = probed(training)
    assert list(run.sketches("gradient", 1)) == list(run.sketches("parameter", 0)) == ["weight", "parameter#1"]
