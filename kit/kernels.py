"""Single ops at large sizes, in the form of the jobs of bench/jobs.py.

A memory-bound one must read all of each argument and write each result, and need move no more.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from jobs import Function, Job


def _job(function: Function, *args: Tensor) -> Job:
    def step(*args: Tensor) -> list[Tensor]:
        results = function(*args)
        return list(results) if isinstance(results, tuple) else [results]

    tolerance = 3e-2 if args[0].dtype == torch.bfloat16 else 1e-4
    return Job(step, args, ("R",) * len(args), tolerance=tolerance)


def _half(*shape: int) -> Tensor:
    return torch.randn(*shape, dtype=torch.bfloat16)


def copy(vmap: Function, elements: int) -> Job:
    return _job(torch.clone, torch.randn(elements))


def embedding(vmap: Function, tables: int, rows: int, width: int) -> Job:
    every_row = torch.rand(tables, rows).argsort()
    return _job(vmap(F.embedding), every_row, torch.randn(tables, rows, width))


def index_add(vmap: Function, tables: int, rows: int, width: int) -> Job:
    return _job(
        vmap(lambda x, index, source: x.index_add(0, index, source)),
        torch.randn(tables, rows, width),
        torch.randint(rows, (tables, rows // 2)),
        torch.randn(tables, rows // 2, width),
    )


def var_mean(vmap: Function, rows: int, width: int) -> Job:
    return _job(vmap(lambda row: torch.var_mean(row)), torch.rand(rows, width))


def softmax(vmap: Function, rows: int, width: int) -> Job:
    return _job(vmap(lambda row: row.softmax(0)), torch.randn(rows, width))


def gate_bf16(vmap: Function, rows: int, width: int) -> Job:
    return _job(lambda a, b: F.silu(a) * b, _half(rows, width), _half(rows, width))


def product_bf16(vmap: Function, rows: int, columns: int, depth: int) -> Job:
    return _job(lambda a, b: a @ b, _half(rows, depth), _half(depth, columns))


def batched_product_bf16(vmap: Function, batch: int, side: int) -> Job:
    return _job(vmap(lambda a, b: a @ b.T), _half(batch, side, side), _half(batch, side, side))


def mlp_bf16(vmap: Function, tokens: int, width: int) -> Job:
    def mlp(x: Tensor, up: Tensor, bias: Tensor, down: Tensor) -> Tensor:
        return F.linear(F.gelu(F.linear(x, up, bias), approximate="tanh"), down)

    up, down = _half(4 * width, width) / width**0.5, _half(width, 4 * width) / width**0.5
    return _job(mlp, _half(tokens, width), up, _half(4 * width), down)


def _attention(vmap: Function, batch: int, heads: int, tokens: int, width: int) -> Job:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def with_gradients(q: Tensor, k: Tensor, v: Tensor, seed: Tensor) -> tuple[Tensor, ...]:
        out, backward = torch.func.vjp(attend, q, k, v)[:2]
        return out, *backward(seed)

    return _job(with_gradients, *(_half(batch, heads, tokens, width) for _ in range(4)))


attention_64_bf16 = attention_128_bf16 = _attention
