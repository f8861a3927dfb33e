"""Interpolation, padding by reflection or replication, and their gradients.

Each is linear, and treats the dims of an image one at a time. So PyTorch's own kernel, run on a
small probe as the program is built, tells which elements a result takes and with what weights. That
keeps its conventions for corners, scales and rounding without restating them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vmesh._torch.aten.builder import eagerly
from vmesh._torch.aten.registry import Call, aten, require, rule
from vmesh._torch.aten.tables import slices
from vmesh._torch.aten.value import Value, concat

# The probe for weights is an identity matrix, and its result may have this many elements.
MAX_PROBE = 1 << 26


@dataclass(frozen=True)
class Copies:
    """Element `i` of the result is element `sources[i]` of the input."""

    sources: list[int]

    def apply(self, x: Value, dim: int) -> Value:
        size, count = x.shape[dim], len(self.sources)
        if count % size == 0 and self.sources == [i * size // count for i in range(count)]:
            copies = x.unsqueeze(dim + 1)
            return copies.expand(copies.resized(dim + 1, count // size)).reshape(
                x.resized(dim, count)
            )
        # If the input stands whole between new edges, it need not move.
        low = max(self.sources.index(size - 1) + 1 - size, 0) if size - 1 in self.sources else 0
        if self.sources[low : low + size] != list(range(size)):
            return self._take(x, dim, self.sources)
        before, after = self.sources[:low], self.sources[low + size :]
        return concat([self._take(x, dim, before), x, self._take(x, dim, after)], dim)

    def transpose(self, grad: Value, dim: int, size: int) -> Value:
        zeros = grad.builder.full(grad.resized(dim, size), 0, grad.dtype)
        return slices(zeros, dim, vector(grad, self.sources), unchecked=True).write(grad, "sum")

    @staticmethod
    def _take(x: Value, dim: int, sources: list[int]) -> Value:
        return (
            slices(x, dim, vector(x, sources), unchecked=True).read()
            if sources
            else x.slice(dim, 0, 0)
        )


def vector(near: Value, numbers: list[int]) -> Value:
    with eagerly():
        return near.builder.constant(torch.tensor(numbers, device="cpu"))


@dataclass(frozen=True)
class Blend:
    """Element `i` of the result adds up elements `sources[i, :]`, times `weights[i, :]`."""

    sources: Value
    weights: Value

    def apply(self, x: Value, dim: int) -> Value:
        taps = slices(x, dim, self.sources, unchecked=True).read()
        return (taps * self.weights.broadcast(taps.shape, [dim, dim + 1])).sum([dim + 1])

    def transpose(self, grad: Value, dim: int, size: int) -> Value:
        zeros = grad.builder.full(grad.resized(dim, size), 0, grad.dtype)
        access = slices(zeros, dim, self.sources, unchecked=True)
        weights = self.weights.broadcast(access.shape, [dim, dim + 1])
        return access.write(grad.unsqueeze(dim + 1) * weights, "sum")


#: Resamples each row of a matrix.
Kernel = Callable[[torch.Tensor], torch.Tensor]


def probe_copies(kernel: Kernel, size: int, dtype: torch.dtype) -> Copies:
    require(size <= 1 << 24, "its image is too long")
    with eagerly():
        dtype = torch.float64 if dtype == torch.float64 else torch.float32
        return Copies(
            kernel(torch.arange(size, dtype=dtype, device="cpu")[None])[0].long().tolist()
        )


def probe_blend(kernel: Kernel, size: int, count: int, like: Value) -> Blend:
    require(like.dtype.is_floating_point, "its rule is for floats")
    require(size * max(size, count) <= MAX_PROBE, "its image is too long")
    with eagerly():
        matrix = kernel(torch.eye(size, dtype=like.dtype, device="cpu")).T
        taps = max(int(matrix.count_nonzero(1).max()), 1)
        sources = matrix.abs().topk(taps).indices
        weights = matrix.gather(1, sources)
        # A source out of range reads zero, where a weight of zero could meet an infinity.
        return Blend(*map(like.builder.constant, (sources.where(weights != 0, -1), weights)))


def define_interpolation(name: str, ndim: int, blends: bool) -> None:
    op = getattr(aten, name).default

    def along(
        axis: int, like: Value, size: int, count: int, settings: Sequence[Any]
    ) -> Copies | Blend:
        corners, scales = settings[:blends], [*settings[blends:], *(None,) * ndim]

        def kernel(rows: torch.Tensor) -> torch.Tensor:
            # The other dims grow too, since a kernel may only copy when no size changes.
            image = rows.reshape(1, -1, *(size if each == axis else 1 for each in range(ndim)))
            sizes = [count if each == axis else 2 for each in range(ndim)]
            given = [scales[each] if each == axis else None for each in range(ndim)]
            result: torch.Tensor = op(image, sizes, *corners, *given)[0]
            return result.movedim(1 + axis, 1).reshape(len(rows), count, -1)[..., 0]

        return (
            probe_blend(kernel, size, count, like)
            if blends
            else probe_copies(kernel, size, like.dtype)
        )

    @rule(op)
    def interpolate(call: Call, x: Value, sizes: Sequence[int], *settings: Any) -> Value:
        x = x.widen() if blends else x
        for axis, count in enumerate(sizes):
            x = along(axis, x, x.shape[2 + axis], count, settings).apply(x, 2 + axis)
        return x

    @rule(getattr(aten, f"{name}_backward"))
    def backward(
        call: Call, grad: Value, sizes: Sequence[int], shape: object, *settings: Any
    ) -> Value:
        grad = grad.widen()
        for axis, count in enumerate(sizes):
            size = call.shape[2 + axis]
            grad = along(axis, grad, size, count, settings).transpose(grad, 2 + axis, size)
        return grad


def define_padding(name: str, ndim: int) -> None:
    def along(dim: int, shape: Sequence[int], amounts: Sequence[int]) -> Copies:
        op, back = getattr(aten, f"{name}_pad1d"), 2 * (len(shape) - 1 - dim)
        return probe_copies(
            lambda rows: op(rows, amounts[back : back + 2]), shape[dim], torch.float32
        )

    @rule(getattr(aten, f"{name}_pad{ndim}d"), takes_complex=True)
    def pad(call: Call, x: Value, amounts: Sequence[int]) -> Value:
        for dim in range(x.ndim - ndim, x.ndim):
            x = along(dim, x.shape, amounts).apply(x, dim)
        return x

    @rule(getattr(aten, f"{name}_pad{ndim}d_backward"))
    def backward(call: Call, grad: Value, x: Value, amounts: Sequence[int]) -> Value:
        grad = grad.widen()
        for dim in range(x.ndim - ndim, x.ndim):
            grad = along(dim, x.shape, amounts).transpose(grad, dim, x.shape[dim])
        return grad


for _ndim, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    define_interpolation(f"upsample_nearest{_ndim}d", _ndim, blends=False)
    define_interpolation(f"_upsample_nearest_exact{_ndim}d", _ndim, blends=False)
    define_interpolation(f"upsample_{_linear}{_ndim}d", _ndim, blends=True)
    define_padding("reflection", _ndim)
    define_padding("replication", _ndim)
for _name in ("upsample_bicubic2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"):
    define_interpolation(_name, 2, blends=True)
