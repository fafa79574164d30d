"""accelerate_resume.py OUT BATCH LOADER: resumes with a `stateful` loader, or by `skipping` the first batches."""

import os
import sys

import torch
from accelerate import Accelerator, DataLoaderConfiguration, InitProcessGroupKwargs
from torch import nn
from torch.utils.data import DataLoader

out, batch, is_stateful = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "stateful"
accelerator = Accelerator(
    dataloader_config=DataLoaderConfiguration(use_stateful_dataloader=is_stateful, use_seedable_sampler=True),
    kwargs_handlers=[InitProcessGroupKwargs("gloo")],
)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
loader = DataLoader(torch.randn(40, 8), batch, shuffle=not is_stateful)
model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-2), loader)

step = max((int(name[5:]) for name in os.listdir(out) if name.startswith("step-")), default=0)
if step:
    accelerator.load_state(f"{out}/step-{step}")
first_epoch, seen = divmod(step, len(loader))
for epoch in range(first_epoch, 2):
    loader.set_epoch(epoch)
    skips = epoch == first_epoch and seen and not is_stateful
    for x in accelerator.skip_first_batches(loader, seen) if skips else loader:
        accelerator.backward(nn.functional.mse_loss(model(x), x.sin().sum(1, keepdim=True)))
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        accelerator.save_state(f"{out}/step-{step}")
accelerator.end_training()
