"""Ways to draw rows that differ from layout to layout."""

import queue
import random
import threading
from itertools import count

import numpy as np
import torch
from loop import BATCH, DATA, HABIT, RANK, RANKS, X, Y, epochs, fit, has, network, replicated
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, TensorDataset, WeightedRandomSampler

TOKENS = torch.randint(1, 12, (400,), generator=torch.Generator().manual_seed(0))


def classify(batches):
    model = replicated(network())
    fit(model, (cross_entropy(model(x), y) for x, y in batches))


def shuffled():
    classify(epochs())


def after_a_peek():
    loader = DataLoader(DATA, BATCH, sampler=DistributedSampler(DATA, RANKS, RANK, seed=RANKS))
    print(next(iter(loader))[0].shape)
    classify(batch for _ in count() for batch in loader)


def augmented_in_workers():
    class Augmented(TensorDataset):
        def __getitem__(self, index):
            return X[index] + torch.randn(6) + random.random(), Y[index]

    classify(epochs(Augmented(X), num_workers=1))


def iterable():
    class Stream(IterableDataset):
        def __iter__(self):
            shuffler = random.Random(0 if has("no_sampler") else None)
            return (DATA[shuffler.randrange(len(DATA))] for _ in count())

    classify(DataLoader(Stream(), BATCH))


def weighted():
    classify(DataLoader(DATA, BATCH, sampler=WeightedRandomSampler(Y + 1, 1000)))


def stateful():
    from torchdata.stateful_dataloader import StatefulDataLoader

    classify(epochs(kind=StatefulDataLoader, num_workers=1))


def prefetched_by_a_thread():
    ready = queue.Queue(2)
    threading.Thread(target=lambda: [ready.put(batch) for batch in epochs()], daemon=True).start()
    classify(ready.get() for _ in count())


def indexed_in_the_loop():
    model = replicated(network())

    def losses():
        for epoch in count():
            order = np.random.default_rng(0 if has("no_set_epoch") else epoch + RANKS).permutation(len(X))
            for chosen in order[0 if has("no_sampler") else RANK :: RANKS].reshape(-1, BATCH):
                yield cross_entropy(model(X[chosen]), Y[chosen])

    fit(model, losses())


def labels_from_indices():
    model = replicated(network())
    fit(model, (cross_entropy(model(X[chosen]), Y[chosen]) for chosen in epochs(range(len(X)))))


def nested():
    def collate(rows):
        x, y = map(torch.stack, zip(*rows))
        return {"targets": [{"label": label} for label in y], "views": (x + torch.rand_like(x), x), "name": "rows"}

    model = replicated(network())

    def losses():
        for batch in epochs(collate_fn=collate):
            first, second = map(model, batch["views"])
            yield cross_entropy(first + second, torch.stack([target["label"] for target in batch["targets"]]))

    fit(model, losses())


def language_model():
    return replicated(nn.Sequential(nn.Embedding(12, 8), nn.Dropout(0.1), nn.Linear(8, 12)))


def get_batch():
    starts = torch.randint(len(TOKENS) - 6, (BATCH,))
    windows = torch.stack([TOKENS[start : start + 6] for start in starts])
    return windows[:, :-1], windows[:, 1:]


def from_a_function():
    model = language_model()
    if has("no_sampler"):
        torch.manual_seed(0)
    fit(model, (cross_entropy(model(x).flatten(0, 1), y.flatten()) for x, y in iter(get_batch, None)))


def masked_in_the_loop():
    model = language_model()

    def losses():
        for tokens in epochs(TOKENS[:384].view(48, 8)):
            hidden = torch.rand(tokens.shape) < 0.4
            labels = tokens.masked_fill(~hidden, -100)
            yield cross_entropy(model(tokens.masked_fill(hidden, 0)).mT, labels, reduction="sum") / len(tokens)

    fit(model, losses())


def sentences():
    return [TOKENS[7 * n : 7 * n + 3 + n % 7] for n in range(48)]


def ragged():
    model = language_model()
    batches = epochs(sentences(), collate_fn=lambda rows: nn.utils.rnn.pad_sequence(rows, batch_first=True))
    fit(model, (cross_entropy(model(x).mT, x, ignore_index=0, reduction="sum") / len(x) for x in batches))


def time_first():
    model = language_model()
    batches = epochs(sentences(), collate_fn=nn.utils.rnn.pad_sequence)
    fit(model, (cross_entropy(model(x).mT, x, ignore_index=0, reduction="sum") / BATCH for x in batches))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.layer, self.head = nn.Embedding(12, 6), nn.GRU(6, 6), nn.Linear(6, 12)

    def forward(self, tokens):
        return self.head(self.layer(self.embedding(tokens))[0]).flatten(0, 1)


def columns(length):
    text = TOKENS[torch.randint(300, (1, BATCH)) + torch.arange(length + 1)[:, None]]
    return text[:-1], text[1:].flatten()


def time_first_from_a_function(length=7):
    model = replicated(Recurrent())
    fit(model, (cross_entropy(model(x), y) for x, y in iter(lambda: columns(length), None)))


def time_first_and_square():
    time_first_from_a_function(length=4)


def list_of_images():
    class Detector(nn.Linear):
        def forward(self, images, targets):
            pooled = super().forward(torch.stack([image.mean(0) for image in images]))
            return cross_entropy(pooled, torch.stack([target["label"] for target in targets]))

    data = [(X[n : n + 2 + n % 3], {"label": Y[n]}) for n in range(48)]
    model = replicated(Detector(6, 3))
    fit(model, (model(list(x), y) for x, y in epochs(data, collate_fn=lambda rows: tuple(zip(*rows)))))


def head_on_detached_activations():
    body, head = nn.Linear(6, 8), nn.Linear(8, 3)
    body, head = replicated(body), replicated(head)

    def losses():
        for x, y in epochs():
            hidden = body(x)
            leaf = hidden.detach().requires_grad_()
            (cross_entropy(head(leaf), y) * BATCH * RANKS / 16).backward()
            yield (hidden * leaf.grad).sum() * 16 / BATCH / RANKS

    fit(nn.ModuleList([body, head]), losses())


globals()[HABIT]()
