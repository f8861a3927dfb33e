"""The workloads as PyTorch functions."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def mlp(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    return F.gelu(x @ w1, approximate="tanh") @ w2


def loss(w1: Tensor, w2: Tensor, x: Tensor, label: Tensor) -> Tensor:
    return F.cross_entropy(torch.relu(x @ w1) @ w2, label)


def clipped_gradient(w1: Tensor, w2: Tensor, x: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    g1, g2 = torch.func.grad(loss, argnums=(0, 1))(w1, w2, x, label)
    scale = 1 / torch.sqrt((g1 * g1).sum() + (g2 * g2).sum()).clamp(min=1.0)
    return g1 * scale, g2 * scale


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return torch.softmax(q @ k.transpose(-1, -2) / 8, dim=-1) @ v


def programs(vmap: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """`vmap` is torch.vmap or vmesh.vmap."""
    per_example = vmap(clipped_gradient, in_dims=(None, None, 0, 0))
    return {
        "embedding": vmap(F.embedding),
        "vocab_parallel_bag": vmap(
            lambda i, table: F.embedding(i, table).sum(0), in_dims=(0, None)
        ),
        "index_add": vmap(lambda x, index, source: x.index_add(0, index, source)),
        "var_mean": vmap(lambda x: torch.var_mean(x)),
        "normal_init": vmap(lambda w: torch.randn_like(w) * 0.02, randomness="different"),
        "ensemble_mlp": vmap(mlp, in_dims=(None, 0, 0)),
        "tensor_parallel_mlp": vmap(mlp, in_dims=(0, None, None)),
        "clipped_gradients": lambda *args: tuple(g.sum(0) for g in per_example(*args)),
        "attention": vmap(attention),
        "tiny_call": vmap(lambda x: (x * x).sum()),
    }
