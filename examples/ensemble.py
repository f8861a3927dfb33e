"""Trains five classifiers at once. The models are split over one axis, the data over another."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vmesh
from vmesh import Replicate, Shard

MODELS = 5


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))


def make_data(count: int) -> tuple[Tensor, Tensor]:
    """Points, and whether each lies outside a circle."""
    points = torch.randn(count, 2)
    return points, (points.square().sum(1) > 1.4).long()


def main() -> float:
    torch.manual_seed(0)
    mesh = vmesh.Mesh(models=2, dp=2)
    stacked, _ = torch.func.stack_module_state([make_model() for _ in range(MODELS)])
    weights = {
        name: vmesh.distribute(x, mesh, [Shard(0), Replicate()]) for name, x in stacked.items()
    }
    with torch.device("meta"):
        skeleton = make_model()

    def predict(weights: dict[str, Tensor], points: Tensor) -> Tensor:
        logits: Tensor = torch.func.functional_call(skeleton, weights, (points,))
        return logits

    def loss(weights: dict[str, Tensor], points: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(predict(weights, points), labels)

    @vmesh.jit
    def vote(points: Tensor) -> Tensor:
        logits: Tensor = vmesh.vmap(predict, in_dims=(0, None))(weights, points)
        return logits.softmax(-1).mean(0).argmax(-1)

    losses = vmesh.jit(vmesh.vmap(loss, in_dims=(0, None, None)))
    optimiser = torch.optim.SGD(weights.values(), lr=0.3, momentum=0.9)
    for step in range(60):
        points, labels = (
            vmesh.distribute(x, mesh, [Replicate(), Shard(0)]) for x in make_data(128)
        )
        each = losses(weights, points, labels)
        optimiser.zero_grad()
        each.sum().backward()
        optimiser.step()
        if step % 20 == 0:
            print(f"step {step}: losses", *(f"{x:.3f}" for x in each.tolist()))

    points, labels = make_data(1000)
    with torch.no_grad():
        accuracy: float = (vote(points).full_tensor() == labels).float().mean().item()
    print(f"the ensemble is right for {accuracy:.1%} of new points")
    return accuracy


if __name__ == "__main__":
    main()
