"""PyTorch's conventions for the arguments of an op: dims, dtypes and indices."""

import functools
import math
from collections.abc import Sequence

import torch

from vmesh._torch.aten.registry import Operand
from vmesh._torch.aten.syntax import Number
from vmesh._torch.aten.value import Value

Dims = int | Sequence[int] | None


def reduced_dims(x: Value, dims: Dims) -> list[int]:
    """The dims that a reduction names. To name none is to name all."""
    named = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return sorted(dim % x.ndim for dim in named) if x.ndim else []


def with_dim(x: Value, dim: int) -> tuple[Value, int]:
    """A 0-d tensor counts as one of a single element."""
    return (x, dim % x.ndim) if x.ndim else (x.reshape((1,)), 0)


def for_each_dim(sizes: int | Sequence[int], count: int) -> list[int]:
    """A single stride, padding or window size stands for every dim."""
    sizes = [sizes] if isinstance(sizes, int) else list(sizes)
    return sizes * count if len(sizes) == 1 else sizes


def wrap_index(index: Value, size: int) -> Value:
    """Counts negative indices from the end. One out of range stays as it is, for the error."""
    if index.step:
        return index
    index = index.cast(torch.int64)
    return ((index < 0) & (index >= -size)).where(index + size, index)


def common_dtype(first: Operand, second: Operand) -> torch.dtype:
    """PyTorch's type promotion, for ops whose result does not show it."""

    def stand_in(operand: Operand) -> torch.Tensor | Number:
        if isinstance(operand, Value):
            return torch.empty((0,) if operand.ndim else (), dtype=operand.dtype, device="meta")
        return operand

    return torch.result_type(stand_in(first), stand_in(second))


@functools.cache
def identity(combiner: str, dtype: torch.dtype) -> Number:
    if combiner in ("sum", "prod"):
        return int(combiner == "prod")
    if dtype == torch.bool:
        return combiner == "min"
    if dtype.is_floating_point:
        return math.inf if combiner == "min" else -math.inf
    return torch.iinfo(dtype).max if combiner == "min" else torch.iinfo(dtype).min
