"""Trains six embedding tables by sparse SGD, as a recommender does.

The tables are split over one axis and their columns over another. No rank ever holds a whole table,
a step writes only the rows that it read, and nothing is sent but the error that is printed.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vmesh
from vmesh import Replicate, Shard

TABLES, ROWS, WIDTH = 6, 10_000, 32
BAGS, IDS_PER_BAG = 64, 4


def train_one(table: Tensor, ids: Tensor, targets: Tensor) -> Tensor:
    """Moves the sum of each bag's rows towards its target, and returns the squared error."""
    error = F.embedding(ids, table).sum(1) - targets
    table.index_add_(0, ids.flatten(), error.repeat_interleave(IDS_PER_BAG, 0), alpha=-0.1)
    return error.square().mean()


def main() -> list[float]:
    torch.manual_seed(0)
    mesh = vmesh.Mesh(tables=2, columns=2)
    tables = vmesh.distribute(
        torch.empty(TABLES, ROWS, WIDTH, device="meta"), mesh, [Shard(0), Shard(2)]
    )
    nn.init.normal_(tables, std=0.02)
    ids = vmesh.distribute(
        torch.randint(ROWS, (TABLES, BAGS, IDS_PER_BAG)), mesh, [Shard(0), Replicate()]
    )
    targets = vmesh.distribute(torch.randn(TABLES, BAGS, WIDTH), mesh, [Shard(0), Shard(2)])

    step = vmesh.jit(vmesh.vmap(train_one))
    print(step.explain(tables, ids, targets))
    errors = []
    for number in range(5):
        errors.append(step(tables, ids, targets).full_tensor().mean().item())
        print(f"step {number}: error {errors[-1]:.4f}")
    return errors


if __name__ == "__main__":
    main()
