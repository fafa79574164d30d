"""Gradients are recorded before a clip by hand, and after anything else that a script does to them."""

import math

import pytest
import torch
from trainings import assert_same, loss_of, train

LIMIT = 1e-3


def norm_of(gradients):
    return torch.cat([gradient.flatten() for gradient in gradients]).norm()


def by_a_tensor(weights):
    norm = norm_of(w.grad for w in weights)
    for w in weights:
        w.grad *= min(1.0, LIMIT / norm)


def by_a_python_number(weights):
    norm = math.sqrt(sum(w.grad.data.pow(2).sum().item() for w in weights))
    for w in weights:
        w.grad.data.mul_(LIMIT / (norm + 1e-6))


def all_at_once(weights):
    gradients = [w.grad for w in weights]
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    torch._foreach_div_(gradients, (norm / LIMIT).clamp(min=1))


def into_new_tensors(weights):
    norm = norm_of(w.grad for w in weights)
    for w in weights:
        w.grad = w.grad * (LIMIT / norm)


def each_by_its_own_norm(weights):
    for w in weights:
        w.grad.copy_(w.grad / w.grad.norm())


def by_value(weights):
    for w in weights:
        w.grad.clamp_(-LIMIT, LIMIT)


def with_the_division_folded_in(weights):
    for w in weights:
        w.grad *= 4
    norm = norm_of(w.grad for w in weights) / 4
    factor = (LIMIT / norm).clamp(max=1) / 4
    for w in weights:
        w.grad *= factor


def after_a_logged_norm(weights):
    norm_of(w.grad for w in weights).item()


def scaled_for_the_reduction(weights):
    for w in weights:
        largest = w.grad.abs().max()
        w.grad /= largest
        torch.distributed.all_reduce(w.grad)
        w.grad *= largest / 2


def summed_and_divided(then, divide=lambda gradient: gradient.div_(24)):
    def update(model, optimizer, step):
        (24 * loss_of(model)).backward()
        weights = list(model.parameters())
        after_a_logged_norm(weights)
        for w in weights:
            divide(w.grad)
        then(weights)
        optimizer.step()

    return lambda: train(update=update)


@pytest.mark.parametrize(
    "clip",
    [
        by_a_tensor,
        by_a_python_number,
        all_at_once,
        into_new_tensors,
        each_by_its_own_norm,
        by_value,
        with_the_division_folded_in,
    ],
)
def test_gradients_are_taken_after_a_division_and_before_a_clip(probed, clip):
    assert_same(probed(summed_and_divided(clip)), probed(train), ["gradient"], [1])


@pytest.mark.parametrize("divide", [lambda g: g.mul_(1 / 24), lambda g: g.div_(torch.tensor([20, 4]).sum())])
def test_a_division_after_a_logged_norm_is_no_clip(probed, divide):
    assert_same(probed(summed_and_divided(after_a_logged_norm, divide)), probed(train), ["gradient"], [1])


def test_a_scale_that_is_undone_after_the_reduction_is_no_clip(probed):
    assert_same(probed(summed_and_divided(scaled_for_the_reduction), 2), probed(train), ["gradient"], [1])


def test_a_wrong_factor_before_a_clip_is_recorded(probed):
    wrong = probed(summed_and_divided(by_a_tensor, lambda gradient: gradient.mul_(1.25 / 24))).sketches("gradient", 1)
    right = probed(train).sketches("gradient", 1)
    torch.testing.assert_close(wrong, {name: 1.25 * sketch for name, sketch in right.items()}, rtol=1e-4, atol=1e-5)
