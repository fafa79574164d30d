"""Unseeded trainings in which a framework makes the loader, the loop or the weights."""

import torch
from loop import ACCUMULATION, BATCH, BUG, DATA, HABIT, RANKS, epochs, network, scaled
from torch import nn
from torch.nn.functional import cross_entropy, softplus
from torch.utils.data import DataLoader


def with_accelerate(rows=BATCH, **options):
    from accelerate import Accelerator, DataLoaderConfiguration

    accelerator, model = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options)), network()
    optimizer, loader = torch.optim.SGD(model.parameters(), lr=0.1), DataLoader(DATA, rows, shuffle=True)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    for _ in range(3):
        for number, (x, y) in enumerate(loader, 1):
            accelerator.backward(scaled(cross_entropy(model(x), y)))
            if number % ACCUMULATION == 0:
                optimizer.step()
                optimizer.zero_grad()


def accelerate_dispatching():
    with_accelerate(dispatch_batches=True)


def accelerate_splitting():
    with_accelerate(BATCH * RANKS, split_batches=True)


def lightning_adversarial():
    import lightning

    class Game(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False
            self.generator, self.critic = nn.Linear(2, 6), network(nn.Dropout(0.1))

        def training_step(self, batch):
            of_generator, of_critic = self.optimizers()
            fake = self.generator(torch.randn(len(batch[0]), 2))
            self.update(of_generator, softplus(-self.critic(fake)).mean())
            fake = self.generator(torch.randn(len(batch[0]), 2)).detach()
            self.update(of_critic, (softplus(-self.critic(batch[0])) + softplus(self.critic(fake))).mean())

        def update(self, optimizer, loss):
            optimizer.zero_grad()
            self.manual_backward(loss * (RANKS if BUG == "undivided" else 1))
            optimizer.step()

        def configure_optimizers(self):
            return [torch.optim.Adam(part.parameters()) for part in (self.generator, self.critic)]

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    strategy = "ddp_find_unused_parameters_true" if RANKS > 1 else "auto"
    trainer = lightning.Trainer(accelerator="cpu", devices=RANKS, strategy=strategy, max_epochs=3, **quiet)
    trainer.fit(Game(), DataLoader(DATA, BATCH, shuffle=True))


def with_deepspeed(stage):
    import deepspeed

    config = {
        "train_micro_batch_size_per_gpu": BATCH,
        "gradient_accumulation_steps": ACCUMULATION,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 4096, "allgather_bucket_size": 4096},
    }
    deepspeed.init_distributed("gloo")
    with deepspeed.zero.Init(config_dict_or_path=config, enabled=stage == 3, dtype=torch.float32):
        model = network(nn.Dropout(0.1))
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(model.parameters()), config=config)
    for x, y in epochs():
        engine.backward(cross_entropy(engine(x), y) * (ACCUMULATION if BUG == "undivided" else 1))
        engine.step()


def deepspeed_stage_2():
    with_deepspeed(2 if RANKS > 1 else 0)


def deepspeed_sharded_initialisation():
    with_deepspeed(3 if RANKS > 1 else 0)


globals()[HABIT]()
