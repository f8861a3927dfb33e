"""Short Fourier transforms, as products with the transform's matrix. Long ones fall back."""

import math
import string
from collections.abc import Sequence

import torch

from vmesh._torch.aten.contraction import contract
from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.value import Value

MAX_LENGTH = 128


def transform(x: Value, dim: int, length: int, count: int, forward: bool, norm: int) -> Value:
    """The first `count` terms of a transform of `length`, over `length ** (norm / 2)`."""
    require(length <= MAX_LENGTH, "a fast transform is better at this length")
    turns = x.builder.iota((x.shape[dim], 1), 0) * x.builder.arange(count) % length
    angle = turns.cast(torch.float64) * ((-2 if forward else 2) * math.pi / length)
    # The terms that are real for a real input must be exactly so.
    sine = (turns * 2 % length).eq(0).where(0, angle.apply("sin"))
    real, imag = (
        (part / length ** (norm / 2)).cast(x.dtype.to_real()) for part in (angle.apply("cos"), sine)
    )
    matrix = real.apply("complex", imag, dtype=x.dtype)
    letters = string.ascii_lowercase[: x.ndim]
    return contract(f"{letters},{letters[dim]}z->{letters.replace(letters[dim], 'z')}", x, matrix)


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
    x = transform(call.convert(x), last, x.shape[last], call.shape[last], True, norm)
    return complex_to_complex(call, x, dims[:-1], norm, True)


@rule(aten._fft_c2r, takes_complex=True)
def complex_to_real(call: Call, x: Value, dims: Sequence[int], norm: int, length: int) -> Value:
    last = dims[-1]
    x = x.slice(last, 0, min(x.shape[last], length // 2 + 1))
    x = complex_to_complex(call, x, dims[:-1], norm, False)
    # A term stands for its conjugate too, unless it is its own.
    is_single = (x.positions(last) * 2 % length).eq(0)
    return transform(is_single.where(x, x + x), last, length, length, False, norm).real
