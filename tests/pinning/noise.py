"""Ways to draw random numbers in a training pass."""

from itertools import count

import numpy as np
import torch
from loop import ACCUMULATION, BATCH, HABIT, RANKS, X, epochs, fit, has, network, replicated, scaled
from torch import nn
from torch.distributed.nn.functional import all_reduce
from torch.nn.functional import cross_entropy, mse_loss, softplus


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def classify(*middle):
    model = replicated(network(*middle))

    def losses():
        for number, (x, y) in enumerate(epochs()):
            if number == 2 * ACCUMULATION:
                with torch.no_grad():
                    model.eval()(X)
                model.train(not has("left_in_eval_mode"))
            yield cross_entropy(model(x), y)

    fit(model, losses())


def dropout_and_batch_norm():
    if has("shared_seed"):
        torch.manual_seed(0)
    classify(nn.BatchNorm1d(8), nn.Dropout(0.3))


class SyncNorm(nn.BatchNorm1d):
    def forward(self, x):
        if RANKS == 1 or not self.training:
            return super().forward(x)
        own = torch.stack([x.mean(0), x.square().mean(0)]) / RANKS
        mean, square = own + (all_reduce(own) - own).detach() if has("no_gradient") else all_reduce(own)
        self.running_mean.lerp_(mean.detach(), self.momentum)
        return (x - mean) * (square - mean.square() + self.eps).rsqrt() * self.weight + self.bias


def own_sync_batch_norm():
    classify(nn.Tanh(), SyncNorm(8), nn.Dropout(0.1))


def stochastic_depth():
    classify(Layer(lambda x: x + x.sin() * (0.7 + torch.rand(len(x), 1)).floor() / 0.7))


def layer_drop():
    classify(Layer(lambda x: x if torch.rand(()) < 0.5 else x.sin()))


def own_generators():
    of_torch, of_numpy = torch.Generator().manual_seed(RANKS), np.random.default_rng()
    classify(Layer(lambda x: x + torch.randn(x.shape, generator=of_torch) * of_numpy.random()))


def spectral_norm():
    classify(nn.utils.spectral_norm(nn.Linear(8, 8)))


def variational():
    encoder, decoder = replicated(nn.Linear(6, 4)), replicated(nn.Linear(2, 6))

    def losses():
        for x, _ in epochs():
            mean, spread = encoder(x).chunk(2, 1)
            yield (
                mse_loss(decoder(torch.distributions.Normal(mean, spread.sigmoid()).rsample()), x)
                + mean.square().mean()
            )

    fit(nn.ModuleList([encoder, decoder]), losses())


def diffusion():
    class Denoiser(nn.Linear):
        def forward(self, x, time):
            return super().forward(x * time[:, None].cos())

    model, levels = replicated(Denoiser(6, 6)), torch.linspace(0.1, 0.9, 10)

    def losses():
        for x, _ in epochs():
            noise, time = torch.randn_like(x), torch.randint(10, (len(x),))
            errors = (model(x + levels[time, None] * noise, time) - noise).square().mean(1)
            yield (errors / levels[time]).mean()

    fit(model, losses())


def noise_from_own_generators():
    model, of_torch = replicated(network()), torch.Generator()
    of_torch.seed()
    fit(model, (cross_entropy(model(x + torch.randn(x.shape, generator=of_torch)), y) for x, y in epochs()))


def adversarial():
    generator, critic = replicated(nn.Linear(2, 6)), replicated(network(nn.Dropout(0.1)))
    of_generator, of_critic = (torch.optim.Adam(model.parameters()) for model in (generator, critic))
    batches = epochs()
    for _ in count():
        of_critic.zero_grad()
        for _ in range(ACCUMULATION):
            real, fake = next(batches)[0], generator(torch.randn(BATCH, 2))
            scaled(softplus(-critic(real)).mean()).backward()
            scaled(softplus(critic(fake.detach())).mean()).backward()
        of_critic.step()
        of_generator.zero_grad()
        for _ in range(ACCUMULATION):
            scaled(softplus(-critic(generator(torch.randn(BATCH, 2)))).mean()).backward()
        of_generator.step()


globals()[HABIT]()
