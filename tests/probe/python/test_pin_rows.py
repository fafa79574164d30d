"""Rows of any make and from any source are the reference's, and the script's own still show."""

import random
from collections import namedtuple
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import pytest
import torch
import torch.distributed as dist
from pinning import ROWS, assert_pinned, fit, layout, own, rank
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, TensorDataset
from trainings import assert_same

X = torch.randn(24, 5, generator=torch.Generator().manual_seed(0))
Y = torch.arange(24) % 3
DATA = TensorDataset(X, Y)


def epochs(dataset=DATA, **options):
    sampler = DistributedSampler(dataset) if dist.is_initialized() else None
    loader = DataLoader(dataset, layout()[2], sampler=sampler, shuffle=sampler is None, **options)
    for epoch in count():
        if sampler is not None:
            sampler.set_epoch(epoch)
        yield from loader


def shuffled(model):
    return (cross_entropy(model(x), y) for x, y in epochs())


def with_workers(model):
    return (cross_entropy(model(x), y) for x, y in epochs(num_workers=2, persistent_workers=True))


def streamed(model):
    class Endless(IterableDataset):
        def __iter__(self):
            return ((torch.randn(5), torch.randint(3, ())) for _ in count())

    return (cross_entropy(model(x), y) for x, y in DataLoader(Endless(), layout()[2]))


def nested(model):
    Target = namedtuple("Target", "label")

    @dataclass
    class Batch:
        targets: list
        inputs: dict
        names: list

    def collate(rows):
        return Batch([Target(y) for _, y in rows], {"x": np.stack([x for x, _ in rows])}, ["a row"] * len(rows))

    for batch in epochs(collate_fn=collate):
        yield cross_entropy(model(torch.tensor(batch.inputs["x"])), torch.stack([t.label for t in batch.targets]))


def read_ahead_and_normalized(model):
    for _ in count():  # Leaves each epoch early, and never trains on the last batch that it read.
        batches = epochs()
        ahead = next(batches)
        for following in islice(batches, layout()[1]):
            yield cross_entropy(model(ahead[0] * 2), ahead[1])
            ahead = following


def counting_labels_first(model):
    ranks, accumulation, _ = layout()
    batches = ((x, y.masked_fill(x[:, 0] > 0.5, -100)) for x, y in epochs())
    while step := list(islice(batches, accumulation)):
        labels = sum((y >= 0).sum() for _, y in step)
        if dist.is_initialized():
            dist.all_reduce(labels)
        yield from (cross_entropy(model(x), y, reduction="sum") * ranks * accumulation / labels for x, y in step)


def two_loaders(model):
    for (x, y), (other, _) in zip(epochs(), epochs(TensorDataset(X.flip(1), Y))):
        yield cross_entropy(model(x + other), y)


def mixed_up(model):
    for x, y in epochs():
        weight, order = np.random.beta(1, 1), torch.randperm(len(x))
        other, outputs = y[order], model(weight * x + (1 - weight) * x[order] + random.random())
        yield weight * cross_entropy(outputs, y) + (1 - weight) * cross_entropy(outputs, other)


def cut_from_a_global_batch(model):
    ranks, accumulation, _ = layout()
    for _ in count():
        for x, y in DataLoader(DATA, ROWS, shuffle=True):
            for part in range(rank(), ranks * accumulation, ranks):
                yield cross_entropy(model(x[part :: ranks * accumulation]), y[part :: ranks * accumulation])


def get_batch():
    chosen = torch.randint(24, (layout()[2],))
    return X[chosen], Y[chosen].masked_fill(X[chosen, 0] > 0.5, -100)


def from_a_function(model):
    x, y = get_batch()
    while True:
        if rank() == 0:
            with torch.no_grad():
                getattr(model, "module", model)(get_batch()[0])
        scale = (y >= 0).sum() / len(y)
        loss = cross_entropy(model(x), y, reduction="sum") / len(y) + scale * model(x).mean() * 0
        x, y = get_batch()
        yield loss


def drawn_in_the_loop(model):
    ranks, _, rows = layout()
    while True:
        x, y, weights = torch.randn(ranks, rows, 5), torch.randint(3, (ranks, rows)), torch.tensor([1.0, 2, 3])
        outputs = model(x[rank()])
        yield cross_entropy(outputs * weights, y[rank()]) + mse_loss(outputs, x[rank()].sin()[:, :3])


@pytest.mark.parametrize(
    ("losses", "source"),
    [
        (shuffled, "a DataLoader"),
        (with_workers, "a DataLoader"),
        (streamed, "a DataLoader"),
        (nested, "a DataLoader"),
        (read_ahead_and_normalized, "a DataLoader"),
        (counting_labels_first, "a DataLoader"),
        (two_loaders, "a DataLoader"),
        (cut_from_a_global_batch, "a DataLoader"),
        (mixed_up, "the model's call"),
        (from_a_function, "`get_batch`"),
        (drawn_in_the_loop, "the model's call"),
    ],
)
def test_the_candidate_trains_on_the_references_rows(pinned, losses, source):
    reference, candidate = pinned(lambda: fit(losses))
    assert_pinned(reference, candidate)
    assert candidate.fact("rows_source").startswith(f"{source} at test_pin_rows.py:")


@pytest.mark.parametrize("losses", [shuffled, drawn_in_the_loop])
def test_the_reference_may_have_ranks_and_smaller_batches(pinned, losses):
    assert_pinned(*pinned(lambda: fit(losses), 3, 1, reference=(2, 2)))


def test_a_named_function_is_the_source_though_its_rows_are_changed_later(pinned):
    def losses(model):
        while True:
            x, y = get_batch()
            yield cross_entropy(model(x * 2), y, reduction="sum") / len(y)

    reference, candidate = pinned(lambda: fit(losses), batches="test_pin_rows:get_batch")
    assert_pinned(reference, candidate)
    assert candidate.fact("rows_source").startswith("`get_batch`")


def test_ragged_rows_are_padded_when_batches_are_joined(pinned):
    class Pooled(nn.Embedding):
        def forward(self, input_ids, attention_mask, labels):
            return cross_entropy(super().forward(input_ids).transpose(1, 2), labels, reduction="sum") / len(labels)

    def collate(rows):
        tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return {"input_ids": tokens, "attention_mask": tokens > 0, "labels": tokens.masked_fill(tokens == 0, -100)}

    def losses(model):
        return (model(**batch) for batch in epochs([torch.arange(1, 2 + n) for n in range(24)], collate_fn=collate))

    assert_pinned(*pinned(lambda: fit(losses, lambda: Pooled(25, 25)), 2, 1, reference=(1, 3)))


def test_a_fixed_batch_is_shared_among_the_ranks(pinned):
    def losses(model):
        return (cross_entropy(model(x), y) for _ in count() for x, y in DataLoader(DATA, 8, shuffle=True))

    reference, candidate = pinned(lambda: fit(losses), 2, 1, share_rows=True)
    assert_pinned(reference, candidate)
    assert (candidate.records("step")[0]["passes"], len(own(candidate, 1))) == ([4], 8)


def test_a_loader_that_only_evaluates_stays_the_scripts_own(pinned, probed):
    def losses(model):
        for x, y in epochs():
            for (held_out,) in DataLoader(TensorDataset(-X), layout()[2]):
                with torch.no_grad():
                    model.eval()(held_out)
            yield cross_entropy(model.train()(x), y)

    reference, candidate = pinned(lambda: fit(losses))
    assert_pinned(reference, candidate)
    assert candidate.fact("eval_rows") == probed(lambda: fit(losses), GRADGATE_STEPS="1").fact("eval_rows")


def test_ranks_that_read_the_same_rows_show_under_augmentation(pinned):
    class Augmented(TensorDataset):
        def __getitem__(self, index):
            return X[index] + torch.randn(5), Y[index]

    def losses(model):
        return (cross_entropy(model(x), y) for x, y in DataLoader(Augmented(X), layout()[2]))

    reference, candidate = pinned(lambda: fit(losses), steps=2)
    assert_pinned(reference, candidate)
    assert own(candidate, 2, 0, "indices") == own(candidate, 2, 1, "indices") == list(range(6, 12))
    assert not set(own(candidate, 2, 0)) & {*own(candidate, 2, 1), *candidate.rows(2)}


def test_indices_into_a_dataset_of_the_ranks_own_are_left_out(pinned):
    def losses(model):
        return (model(x).square().mean() for x in DataLoader(torch.randn(24, 5), layout()[2]))

    _, candidate = pinned(lambda: fit(losses), steps=1)
    assert (len(own(candidate, 1)), own(candidate, 1, field="indices")) == (6, [])


def test_a_bug_between_the_loader_and_the_model_is_not_pinned_away(pinned):
    def losses(model):
        return (cross_entropy(model(x * layout()[0]), y) for x, y in epochs())

    reference, candidate = pinned(lambda: fit(losses))
    assert candidate.fact("pin_trouble") is None
    with pytest.raises(AssertionError):
        assert_same(candidate, reference, ["gradient"], [1])


def denoising(fault):
    """Each fault is one of the candidate alone, between its draws and its loss."""

    def losses(model):
        ranks, accumulation, _ = layout()
        batches = epochs()
        while True:
            for x, _ in [next(batches) for _ in range(accumulation)]:
                level = torch.randint(1, 100, (len(x), 1)) / 100
                weight = level ** (ranks if fault == "weight" else 1)
                noisy = x + level * torch.randn_like(x) * (ranks if fault == "input" else 1)
                yield (weight * (model(noisy) - x[:, :3]).square()).mean()

    return losses


def test_each_row_gets_its_own_draws_in_any_layout(pinned):
    reference, candidate = pinned(lambda: fit(denoising(None)), 2, 2)
    assert_pinned(reference, candidate)
    assert candidate.fact("rows_in_use") is None


@pytest.mark.parametrize("fault", ["weight", "input"])
def test_a_bug_between_the_draws_and_the_loss_is_not_pinned_away(pinned, fault):
    reference, candidate = pinned(lambda: fit(denoising(fault)), 2, 2)
    assert candidate.fact("pin_trouble") is None
    assert set(candidate.rows(1)) < set(reference.rows(1))
    with pytest.raises(AssertionError):
        assert_same(candidate, reference, ["gradient"], [1])


def counted_before_the_call(model):
    while True:
        x = torch.randn(layout()[2], 5)
        total = x.abs().sum().item()
        yield model(x).square().sum() / total


def tallied(in_the_loss):
    def losses(model):
        tally = torch.zeros(2)
        while True:
            each = model(torch.randn(layout()[2], 5)).square()
            tally.add_(torch.stack([each.detach().sum(), each.detach().max()]))
            yield (each / tally[1] if in_the_loss else each).mean()

    return losses


def test_a_tally_that_only_the_log_reads_is_no_trouble(pinned):
    reference, candidate = pinned(lambda: fit(tallied(in_the_loss=False)))
    assert_pinned(reference, candidate)
    assert candidate.fact("rows_in_use") is True


@pytest.mark.parametrize(
    ("losses", "settings", "words"),
    [
        (tallied(in_the_loss=True), {}, "cannot be divided into rows"),
        (counted_before_the_call, {}, "a factor of the loss"),
        (shuffled, {"byte_limit": 9}, "limit"),
    ],
)
def test_what_cannot_follow_is_named(pinned, losses, settings, words):
    _, candidate = pinned(lambda: fit(losses), **settings)
    assert words in candidate.fact("pin_trouble")["what"]
