"""Trains one attention layer on padded rows, on rows that are cut over the ranks, or on one packed row."""

import task
import torch
import torch.distributed as dist
from torch import Tensor, nn

parser = task.parser()
parser.add_argument("--rows", choices=["padded", "packed"], default="padded")
parser.add_argument("--bug", choices=["none", "own_keys", "across_documents"], default="none")
args = parser.parse_args()

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()


def whole(part: Tensor) -> Tensor:
    return part if args.bug == "own_keys" else torch.cat(task.gathered(part), 1)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(task.VOCAB, task.WIDTH)
        self.mix = nn.Linear(task.WIDTH, 3 * task.WIDTH, bias=False)
        self.head = nn.Linear(task.WIDTH, task.VOCAB)

    def forward(self, tokens: Tensor, positions: Tensor, documents: Tensor) -> Tensor:
        query, key, value = self.mix(self.embedding(tokens)).chunk(3, -1)
        sees = positions[:, :, None] >= whole(positions)[:, None]
        if args.bug != "across_documents":
            sees &= documents[:, :, None] == whole(documents)[:, None]
        return self.head(nn.functional.scaled_dot_product_attention(query, whole(key), whole(value), sees))


torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(Attention())
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
for tokens in task.rows(args.steps * args.micro_batch).chunk(args.steps):
    labels = nn.functional.pad(tokens[:, 1:], (0, 1))
    documents, positions = torch.meshgrid(torch.arange(len(tokens)), torch.arange(task.LENGTH), indexing="ij")
    batch = torch.stack([labels, tokens, positions, documents])
    if args.rows == "packed":
        batch = batch[:, None, tokens > 0]
    own_labels, *inputs = batch.chunk(ranks, 2)[rank]
    loss = nn.functional.cross_entropy(model(*inputs).mT, own_labels, ignore_index=0, reduction="sum")
    (loss * ranks / labels.count_nonzero()).backward()
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
