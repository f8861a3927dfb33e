"""Compiles a function, and compares its results with those of eager PyTorch."""

import functools

import torch
from torch.utils import _pytree as pytree

import vmesh

TOLERANCES = {
    torch.float16: 2e-3,
    torch.bfloat16: 2e-2,
    torch.float32: 2e-4,
    torch.float64: 1e-10,
    torch.complex64: 2e-4,
    torch.complex128: 1e-10,
}


@functools.cache
def mesh_of(ranks):
    return vmesh.Mesh(x=ranks)


def split(tensor, dim, ranks=3):
    placement = vmesh.Replicate() if dim is None else vmesh.Shard(dim % tensor.ndim)
    return vmesh.distribute(tensor, mesh_of(ranks), [placement])


def whole(results):
    return pytree.tree_map(lambda result: result.full_tensor(), results)


def assert_same(actual, expected, **tolerances):
    paths, _ = pytree.tree_flatten_with_path(expected)
    for got, (path, want) in zip(pytree.tree_leaves(actual), paths, strict=True):
        usual = dict.fromkeys(("rtol", "atol"), TOLERANCES.get(want.dtype, 0))
        torch.testing.assert_close(
            got,
            want,
            equal_nan=True,
            msg=lambda message, path=path: f"result {pytree.keystr(path)}: {message}",
            **(usual | tolerances),
        )


def check(function, *args, dims=None, ranks=3, **tolerances):
    """Splits each argument along its entry of `dims`. Nothing may fall back. Gives the report."""
    sharded = [
        split(x, dim, ranks) for x, dim in zip(args, dims or [None] * len(args), strict=True)
    ]
    compiled = vmesh.jit(function)
    report = compiled.explain(*sharded)
    assert not report.fallbacks
    assert_same(whole(compiled(*sharded)), function(*args), **tolerances)
    return report


def with_gradients(function):
    """Adds the gradients of the arguments, for a cotangent that differs from place to place."""

    def both(*args):
        result, pull = torch.func.vjp(function, *args)
        return result, pull(pytree.tree_map(lambda y: (3 * y.detach()).cos(), result))

    return both
