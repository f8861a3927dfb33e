"""Fourier transforms."""

import math
from collections.abc import Sequence

from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.value import Value

MAX_LENGTH = 1 << 24


def transform(x: Value, dim: int, length: int, count: int, forward: bool, norm: int) -> Value:
    """The first `count` terms of a transform of `length`, over `length ** (norm / 2)`."""
    require(length <= MAX_LENGTH, "vmesh.fft takes no such length")
    text = f"fft {x} dim = {dim} length = {length}" + " inverse" * (not forward)
    y = x.derive(text, x.resized(dim, count), dtype=x.dtype.to_complex())
    if not norm:
        return y
    scale = math.pow(length, -norm / 2)
    return (y.real * scale).apply("complex", y.imag * scale, dtype=y.dtype)


@rule(aten._fft_c2c, takes_complex=True)
def complex_to_complex(
    call: Call, x: Value, dims: Sequence[int], norm: int, forward: bool
) -> Value:
    for dim in dims:
        x = transform(x, dim, x.shape[dim], x.shape[dim], forward, norm)
    return x


@rule(aten._fft_r2c, takes_complex=True)
def real_to_complex(call: Call, x: Value, dims: Sequence[int], norm: int, one_sided: bool) -> Value:
    last = dims[-1]
    x = transform(x, last, x.shape[last], call.shape[last], True, norm)
    return complex_to_complex(call, x, dims[:-1], norm, True)


@rule(aten._fft_c2r, takes_complex=True)
def complex_to_real(call: Call, x: Value, dims: Sequence[int], norm: int, length: int) -> Value:
    last = dims[-1]
    x = x.slice(last, 0, min(x.shape[last], length // 2 + 1))
    x = complex_to_complex(call, x, dims[:-1], norm, False)
    # A term stands for its conjugate too, unless it is its own.
    is_single = (x.positions(last) * 2 % length).eq(0)
    return transform(is_single.where(x, x + x), last, length, length, False, norm).real
