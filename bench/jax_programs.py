"""The workloads in JAX."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, vmap


def mlp(x: Array, w1: Array, w2: Array) -> Array:
    return jax.nn.gelu(x @ w1, approximate=True) @ w2


def loss(w1: Array, w2: Array, x: Array, label: Array) -> Array:
    return -jax.nn.log_softmax(jax.nn.relu(x @ w1) @ w2)[label]


def clipped_gradient(w1: Array, w2: Array, x: Array, label: Array) -> tuple[Array, Array]:
    g1, g2 = jax.grad(loss, argnums=(0, 1))(w1, w2, x, label)
    scale = 1 / jnp.maximum(jnp.sqrt((g1 * g1).sum() + (g2 * g2).sum()), 1.0)
    return g1 * scale, g2 * scale


def attention(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.softmax(q @ k.swapaxes(-1, -2) / 8, axis=-1) @ v


per_example = vmap(clipped_gradient, in_axes=(None, None, 0, 0))
PROGRAMS: dict[str, Callable[..., Any]] = {
    "embedding": vmap(lambda ids, table: table[ids]),
    "vocab_parallel_bag": vmap(lambda ids, table: table[ids].sum(0), in_axes=(0, None)),
    "index_add": vmap(lambda x, index, source: x.at[index].add(source)),
    "var_mean": vmap(lambda x: (x.var(ddof=1), x.mean())),
    "normal_init": lambda w, key: 0.02 * jax.random.normal(key, w.shape),
    "ensemble_mlp": vmap(mlp, in_axes=(None, 0, 0)),
    "tensor_parallel_mlp": vmap(mlp, in_axes=(0, None, None)),
    "clipped_gradients": lambda *args: tuple(g.sum(0) for g in per_example(*args)),
    "attention": vmap(attention),
    "tiny_call": vmap(lambda x: (x * x).sum()),
}
