"""Small checks of what a user tries first, against eager PyTorch.

Each check_NAME is a case. It may return vmesh's explanation, which says what libraries ran.
"""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.tensor import Shard, distribute_tensor

import vmesh
from kit.target import Target, allow_tf32
from kit.values import distance


def _randn(target: Target, *shape: int, **options: Any) -> Tensor:
    return torch.randn(*shape, device=target.device, **options)


def _assert_close(got: Sequence[Any], want: Sequence[Tensor], allowed: float = 1e-4) -> None:
    error = distance(got, [x.detach() for x in want])
    assert error <= allowed, f"off by {error:.2g}, over {allowed:.2g}"


def _split(target: Target, x: Tensor, ranks: int = 1) -> Any:
    return vmesh.distribute(x, target.mesh(ranks), [vmesh.Shard(0)])


def _check_each(
    target: Target, function: Callable[..., Any], *batches: Tensor, allowed: float = 1e-4
) -> str:
    """`function` gives a sequence of tensors. The third call may replay a graph."""
    rows = [function(*example) for example in zip(*batches, strict=True)]
    want = [torch.stack(column) for column in zip(*rows, strict=True)]
    step, arguments = vmesh.jit(vmesh.vmap(function)), [_split(target, x) for x in batches]
    for _ in range(3):
        _assert_close(step(*arguments), want, allowed)
    return f"{step.explain(*arguments)}\n"


def _gradients(function: Callable[..., Tensor]) -> Callable[..., Any]:
    def loss(*args: Tensor) -> Tensor:
        return function(*args).float().square().sum()

    return lambda *args: torch.func.grad(loss, tuple(range(len(args))))(*args)


def _network(target: Target) -> nn.Module:
    return nn.Sequential(nn.Linear(40, 64), nn.GELU(), nn.Linear(64, 8)).to(target.device)


def check_plain_tensors(target: Target) -> None:
    x = _randn(target, 5, 300)
    y = vmesh.jit(vmesh.vmap(lambda row: row.softmax(0)))(x)
    assert y.device == x.device, f"the result is on {y.device}"
    _assert_close([y], [x.softmax(1)])


def check_backward(target: Target) -> None:
    model, x = _network(target), _randn(target, 50, 40)
    weights = list(model.parameters())
    want = torch.autograd.grad(model(x).square().sum(), weights)
    vmesh.jit(model)(x).square().sum().backward()
    _assert_close([weight.grad for weight in weights], want)


def check_backward_on_two_ranks(target: Target) -> None:
    """On one card they share it. The shards are uneven, and the gradient of `scale` is summed."""
    x, scale = _randn(target, 5, 8), _randn(target, 8, requires_grad=True)
    sharded = _split(target, x, ranks=2).requires_grad_()
    y = vmesh.jit(vmesh.vmap(lambda row: row * scale))(sharded)
    y.sum().backward()
    _assert_close([y, scale.grad, sharded.grad], [x * scale, x.sum(0), scale.expand(5, 8)])


def check_process_group(target: Target) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dist.init_process_group(
            target.process_group, f"file://{folder}/store", world_size=1, rank=0
        )
        mesh = dist.init_device_mesh(target.device, (1,), mesh_dim_names=("dp",))
        x, scale = _randn(target, 5, 8), _randn(target, 8, requires_grad=True)
        dist.all_reduce(x)
        step = vmesh.jit(lambda x: (x * scale).sum(0))
        total = step(distribute_tensor(x, mesh, [Shard(0)])).full_tensor()
        total.sum().backward()
        _assert_close([total, scale.grad], [x.sum(0) * scale, x.sum(0)])
        dist.destroy_process_group()


def check_training_steps(target: Target) -> None:
    """Each step writes its weights in place, and sees a new batch."""

    def step(weight: Tensor, x: Tensor) -> Any:
        gradient, loss = torch.func.grad_and_value(lambda w: (x @ w).tanh().square().mean())(weight)
        weight.sub_(gradient)
        return loss

    weight, compiled = _randn(target, 32, 32) / 8, vmesh.jit(step)
    ours = vmesh.distribute(weight.clone(), target.mesh(), [vmesh.Replicate()])
    for _ in range(5):
        x = _randn(target, 32, 32)
        _assert_close([compiled(ours, _split(target, x)), ours], [step(weight, x), weight])


def check_autocast(target: Target) -> None:
    model, x = _network(target), _randn(target, 48, 40)
    with torch.autocast(target.device, torch.bfloat16):
        _assert_close([vmesh.jit(model)(x)], [model(x)], 3e-2)


def check_products(target: Target) -> str:
    a, b = _randn(target, 2, 3, 64, 64)
    text = _check_each(target, lambda a, b: [a @ b], a.bfloat16(), b.bfloat16(), allowed=2e-2)
    text += _check_each(target, lambda a, b: [a.T @ b], a, b)
    allow_tf32(True)
    return text + _check_each(target, lambda a, b: [a.T @ b], a, b, allowed=5e-3)


def check_attention(target: Target) -> str:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    inputs = _randn(target, 3, 2, 1, 2, 64, 64, dtype=torch.bfloat16)
    return _check_each(target, _gradients(attend), *inputs, allowed=5e-2)


def check_convolution(target: Target) -> str:
    images, filters = _randn(target, 2, 2, 8, 12, 12), _randn(target, 2, 16, 8, 3, 3)
    convolve = _gradients(lambda x, w: F.conv2d(x, w, padding=1))
    text = _check_each(target, convolve, images, filters, allowed=1e-3)
    return text + _check_each(target, convolve, images.bfloat16(), filters.bfloat16(), allowed=3e-2)


def check_fourier(target: Target) -> str:
    transform = _gradients(lambda x: torch.view_as_real(torch.fft.rfft(x)))
    return _check_each(target, transform, _randn(target, 3, 4, 128))


def check_cholesky(target: Target) -> str:
    def solve(a: Tensor, b: Tensor) -> list[Tensor]:
        factor = torch.linalg.cholesky(a)
        return [factor, torch.linalg.solve_triangular(factor, b, upper=False)]

    a, b = _randn(target, 2, 3, 32, 32)
    return _check_each(target, solve, a @ a.mT + 32 * torch.eye(32, device=target.device), b)


def check_sort(target: Target) -> None:
    def sort(row: Tensor) -> Any:
        return tuple(row.sort(stable=True))

    _check_each(target, sort, _randn(target, 2, 5000), allowed=0)


def check_bad_index(target: Target) -> None:
    """The error must leave the GPU usable."""
    table = _randn(target, 10, 4)
    lookup = vmesh.jit(lambda ids: F.embedding(ids, table))
    good, bad = torch.tensor([[1, 2], [1, 12]], device=target.device)
    message = "there is no error"
    try:
        lookup(_split(target, bad))
    except vmesh.RunError as error:
        message = str(error)
    assert "index 12 is out of range" in message, message
    _assert_close([lookup(_split(target, good))], [table[1:3]], 0)
