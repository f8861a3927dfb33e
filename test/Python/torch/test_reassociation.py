"""Per-example gradients that are only normed, scaled and summed are never built."""

import functools
import random

import pytest
import torch
import torch.nn.functional as F
from sharded import S0, S1, R, assert_close, loop, put

import vmesh


def clipping(loss, vmap):
    def clipped(weights, *example):
        parts = torch.func.grad(loss)(weights, *example)
        norm = sum(part.square().sum() for part in parts).sqrt()
        return [part / norm.clamp(min=1.0) for part in parts], norm

    def step(weights, *batch):
        parts, norms = vmap(lambda *example: clipped(weights, *example))(*batch)
        return [part.sum(0) for part in parts], norms

    return step


def check(loss, weights, batch, placements, flat_bytes):
    want = clipping(loss, lambda f: lambda *xs: loop(f, *xs))(weights, *batch)
    weights = [put(weight, R, p) for weight, p in zip(weights, placements, strict=True)]
    arguments = (weights, *(put(x, S0, R) for x in batch))
    memory = {}
    for keep_order in (False, True):
        step = vmesh.jit(clipping(loss, vmesh.vmap), keep_order=keep_order)
        assert_close(step(*arguments), want)
        memory[keep_order] = step.explain(*arguments).temporary_bytes
    assert memory[False] < flat_bytes <= memory[True]


@pytest.mark.parametrize("tokens", [(), (3,)], ids=["vectors", "sequences"])
def test_linear_layers(tokens):
    def loss(weights, x):
        return (torch.tanh(x @ weights[0]) @ weights[1]).square().mean()

    weights = [torch.randn(300, 202) / 9, torch.randn(202, 7)]
    check(loss, weights, [torch.randn(15, *tokens, 300)], [S1, S0], 8 * 300 * 101 * 4)


def test_an_embedding_that_is_also_the_output_layer():
    def loss(weights, ids):
        hidden = torch.tanh(F.embedding(ids, weights[0]))
        return F.cross_entropy(hidden @ weights[0].T, ids.roll(1))

    ids = torch.randint(1001, (15, 4))
    ids[:, 2] = ids[:, 0]
    check(loss, [torch.randn(1001, 128) / 9], [ids], [S0], 8 * 501 * 128 * 4)


STEPS = [
    lambda p, x, y: p * p,
    lambda p, x, y: p * 0.5,
    lambda p, x, y: -p,
    lambda p, x, y: p / (x.square().sum() + 1),
    lambda p, x, y: p * y[0],
    lambda p, x, y: p / (x[0, :, None].abs() + 1),
    lambda p, x, y: p + torch.outer(x[1], y[1]),
    lambda p, x, y: p.T.contiguous().T,
]
SUMS = [
    lambda p, y: p.sum(),
    lambda p, y: p.sum(0),
    lambda p, y: p.reshape(4, 60, 180).sum((1, 2)),
    lambda p, y: p.reshape(54, 800).sum(1),
    lambda p, y: p.flatten().square().sum(),
    lambda p, y: p @ y.T,
]


def test_drawn_sums_of_products():
    rng = random.Random(0)
    draws = [(rng.choices(STEPS, k=rng.randrange(4)), rng.sample(SUMS, 2)) for _ in range(16)]

    def function(xs, ys):
        results = []
        for (steps, sums), x, y in zip(draws, xs, ys, strict=True):
            product = x.T @ y
            for step in steps:
                product = step(product, x, y)
            results += [total(product, y) for total in sums]
        return results

    xs, ys = (torch.rand(3, len(draws), 2, size, dtype=torch.float64) for size in (240, 180))
    compiled = vmesh.jit(vmesh.vmap(function))
    arguments = put(xs, S0, R), put(ys, S0, vmesh.Shard(3))
    assert_close(compiled(*arguments), loop(function, xs, ys), 1e-9)
    # A rank has half of the last dim.
    products = [
        compiled.mlir(stage, *arguments).count(shape)
        for stage, shape in (("batched", "x240x180x"), ("spmd", "x240x90x"))
    ]
    assert products[1] < products[0] / 2


def test_gradients_in_bf16_are_not_built_either():
    def loss(weights, ids):
        hidden = (weights["table"][ids] @ weights["layer"]).tanh()
        return (hidden @ weights["table"].T).float().logsumexp(-1).mean()

    def clipped(weights, ids):
        parts = torch.func.grad(loss)(weights, ids).values()
        norm = sum(part.float().square().sum() for part in parts).sqrt()
        return [part * (1 / norm).to(part.dtype) for part in parts]

    def step(vmap, weights, ids):
        return [part.sum(0) for part in vmap(clipped, in_dims=(None, 0))(weights, ids)]

    weights = {"table": torch.randn(2000, 256) / 8, "layer": torch.randn(256, 256) / 8}
    weights = {name: each.bfloat16() for name, each in weights.items()}
    ids, compiled = torch.randint(2000, (64, 4)), vmesh.jit(functools.partial(step, vmesh.vmap))
    assert compiled.explain(weights, ids).temporary_bytes < 16 * weights["table"].nbytes
    exact = step(torch.vmap, {name: each.float() for name, each in weights.items()}, ids)
    for got, eager, want in zip(
        compiled(weights, ids), step(torch.vmap, weights, ids), exact, strict=True
    ):
        assert (got - want).norm() <= 1.25 * (eager - want).norm()
