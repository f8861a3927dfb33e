"""Pooling, with fixed or adaptive windows, and its gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from vmesh._torch.aten.arguments import for_each_dim, identity
from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.syntax import Number, Shape
from vmesh._torch.aten.tables import Access, ravel, unravel
from vmesh._torch.aten.value import Value
from vmesh._torch.aten.windows import Sliding

Sizes = Sequence[int]


@dataclass(frozen=True)
class Adaptive:
    """Windows of unequal sizes that cover a dim. It stands in for a Sliding."""

    dim: int

    def unfold(self, x: Value, count: int, fill: Number = 0) -> Value:
        access = self._access(x, count)
        is_inside = (access.coordinates[0] >= 0).broadcast(access.shape, access.index_dims)
        return is_inside.where(access.read(), fill)

    def fold(self, windows: Value, length: int) -> Value:
        zeros = windows.builder.full(windows.resized(self.dim, length)[:-1], 0, windows.dtype)
        return self._access(zeros, windows.shape[self.dim]).write(windows, "sum")

    def _access(self, x: Value, count: int) -> Access:
        length, window = x.shape[self.dim], x.builder.iota((count, 1), 0)
        longest = max(-(-(i + 1) * length // count) - i * length // count for i in range(count))
        places = window * length // count + x.builder.arange(longest)
        places = (places * count < (window + 1) * length).where(places, -1)
        table_dims = [None if dim == self.dim else dim for dim in range(x.ndim)]
        return Access(x, [places], table_dims, [self.dim, x.ndim], unchecked=True)


@dataclass(frozen=True)
class Pool:
    """Windows over the last dims of an image, which give a result of `shape`."""

    windows: Sequence[Sliding | Adaptive]
    shape: Shape

    @staticmethod
    def fixed(
        ndim: int, shape: Shape, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes = (1,)
    ) -> "Pool":
        settings = (for_each_dim(each, ndim) for each in (size, stride or size, padding, dilation))
        rows = enumerate(zip(*settings, strict=True), len(shape) - ndim)
        return Pool([Sliding(dim, *row) for dim, row in rows], shape)

    @staticmethod
    def adaptive(ndim: int, shape: Shape, image: Shape) -> "Pool":
        def windows(dim: int) -> Sliding | Adaptive:
            size, rest = divmod(image[dim], shape[dim])
            return Adaptive(dim) if rest else Sliding(dim, size, size)

        require(0 not in shape, "its rule is for tensors with elements")
        return Pool([windows(dim) for dim in range(len(shape) - ndim, len(shape))], shape)

    @property
    def window_dims(self) -> range:
        return range(len(self.shape), len(self.shape) + len(self.windows))

    def unfold(self, x: Value, fill: Number = 0) -> Value:
        for each in self.windows:
            x = each.unfold(x, self.shape[each.dim], fill)
        return x

    def one_image(self, x: Value) -> Shape:
        return (1,) * self.windows[0].dim + x.shape[self.windows[0].dim :]

    def maximum(self, x: Value) -> list[Value]:
        """The first greatest element of each window, or its last NaN; and where it is."""
        dims = self.window_dims
        places = ravel(x, [each.dim for each in self.windows]).reshape(self.one_image(x))
        windows, places = self.unfold(x, identity("max", x.dtype)), self.unfold(places, -1)
        best = windows.reduce("max", dims, keepdim=True)
        first = (windows.eq(best) & (places >= 0)).where(places, x.numel).reduce("min", dims)
        last_nan = windows.isnan().where(places, -1).reduce("max", dims)
        return [best.reshape(self.shape), (last_nan >= 0).where(last_nan, first)]

    def counts(self, x: Value, counts_padding: bool = False) -> Value:
        """How many elements each window has. What `ceil_mode` adds never counts."""
        ones = x.builder.full(self.one_image(x), 1, x.dtype)
        if not counts_padding:
            return self.total(ones)
        unpadded = []
        for each in self.windows:
            assert isinstance(each, Sliding)
            ones = ones.pad(each.dim, each.padding, each.padding, 1)
            unpadded.append(replace(each, padding=0))
        return replace(self, windows=unpadded).total(ones)

    def total(self, x: Value) -> Value:
        return self.unfold(x).sum(self.window_dims)

    def spread(self, grad: Value, x: Value) -> Value:
        """The transpose of `total`."""
        grad = grad.broadcast(self.unfold(x).shape, range(grad.ndim))
        for each in reversed(self.windows):
            grad = each.fold(grad, x.shape[each.dim])
        return grad


def at_places(call: Call, ndim: int, places: Value, dtype: torch.dtype) -> Access:
    """Elements of a result of zeros, by their row-major places in its last `ndim` dims."""
    lead = len(call.shape) - ndim
    zeros = call.builder.full(call.shape, 0, dtype)
    table_dims = [*range(lead), *(None,) * ndim]
    return Access(zeros, unravel(places, call.shape[lead:]), table_dims, range(places.ndim))


def define_max_pools(ndim: int) -> None:
    name = f"max_pool{ndim}d_with_indices"

    @rule(getattr(aten, name))
    def max_pool(
        call: Call,
        x: Value,
        size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        dilation: Sizes = (1,),
        ceil_mode: bool = False,
    ) -> list[Value]:
        return Pool.fixed(ndim, call.shape, size, stride, padding, dilation).maximum(x)

    @rule(getattr(aten, f"adaptive_max_pool{ndim}d"))
    def adaptive_max_pool(call: Call, x: Value, sizes: Sizes) -> list[Value]:
        return Pool.adaptive(ndim, call.shape, x.shape).maximum(x)

    @rule(getattr(aten, f"{name}_backward"), getattr(aten, f"adaptive_max_pool{ndim}d_backward"))
    def max_pool_backward(call: Call, grad: Value, x: Value, *settings_and_places: Value) -> Value:
        grad = grad.widen()
        return at_places(call, ndim, settings_and_places[-1], grad.dtype).write(grad, "sum")

    @rule(getattr(aten, f"max_unpool{ndim}d"))
    def max_unpool(call: Call, x: Value, places: Value, *settings: Sizes) -> Value:
        return at_places(call, ndim, places, x.dtype).write(x)


def define_average_pools(ndim: int) -> None:
    def prepare(
        x: Value,
        shape: Shape,
        size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        ceil_mode: bool = False,
        counts_padding: bool = True,
        divisor: int | None = None,
    ) -> tuple[Pool, Value]:
        require(x.dtype.is_floating_point, "its rule is for floats")
        pool = Pool.fixed(ndim, shape, size, stride, padding)
        return pool, x.like(divisor) if divisor else pool.counts(x, counts_padding)

    @rule(getattr(aten, f"avg_pool{ndim}d"))
    def avg_pool(call: Call, x: Value, *settings: Any) -> Value:
        pool, divisor = prepare(x.widen(), call.shape, *settings)
        return pool.total(x.widen()) / divisor

    @rule(getattr(aten, f"avg_pool{ndim}d_backward"))
    def avg_pool_backward(call: Call, grad: Value, x: Value, *settings: Any) -> Value:
        pool, divisor = prepare(x.widen(), grad.shape, *settings)
        return pool.spread(grad.widen() / divisor, x)

    @rule(getattr(aten, f"_adaptive_avg_pool{ndim}d"))
    def adaptive_avg_pool(call: Call, x: Value, sizes: Sizes) -> Value:
        pool, x = Pool.adaptive(ndim, call.shape, x.shape), x.widen()
        return pool.total(x) / pool.counts(x)

    @rule(getattr(aten, f"_adaptive_avg_pool{ndim}d_backward"))
    def adaptive_avg_pool_backward(call: Call, grad: Value, x: Value) -> Value:
        pool = Pool.adaptive(ndim, grad.shape, x.shape)
        return pool.spread(grad.widen() / pool.counts(x.widen()), x)


for _ndim in (2, 3):
    define_max_pools(_ndim)
    define_average_pools(_ndim)
