"""Sorting, selection and search. Ties go to the first index, even those PyTorch leaves open."""

import math

import torch

from vmesh._torch.aten.arguments import common_dtype, with_dim
from vmesh._torch.aten.registry import Call, Operand, aten, require, rule
from vmesh._torch.aten.syntax import TensorType
from vmesh._torch.aten.tables import elements, ravel, slices
from vmesh._torch.aten.value import Value, reduced_shape
from vmesh._torch.private import OpOverloadPacket

#: Up to so many, comparing with each is faster than a binary search.
MOST_COMPARED = 256


def first_in_order(x: Value, dim: int, count: int, descending: bool = False) -> list[Value]:
    """The values and the indices."""
    shape = x.resized(dim, count)
    if count == x.shape[dim]:
        text = f"vmesh.sort {x} dim = {dim}{' descending' * descending}"
    else:
        text = f"vmesh.top_k {x} dim = {dim} k = {count}{' smallest' * (not descending)}"
    return x.builder.op(text, [x], [TensorType(shape, x.dtype), TensorType(shape, torch.int64)])


def shaped(call: Call, values: list[Value]) -> list[Value]:
    return [value.reshape(call.shape) for value in values]


@rule(aten.sort.default, aten.sort.stable)
def sort(
    call: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Value]:
    x, dim = with_dim(x, dim)
    return shaped(call, first_in_order(x, dim, x.shape[dim], descending))


@rule(aten.topk)
def topk(
    call: Call, x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    x, dim = with_dim(x, dim)
    require(k > 0, "a 0-d tensor has no empty part")
    return shaped(call, first_in_order(x, dim, k, largest))


@rule(aten.kthvalue)
def kthvalue(call: Call, x: Value, k: int, dim: int = -1, keepdim: bool = False) -> list[Value]:
    x, dim = with_dim(x, dim)
    return shaped(call, [each.at(dim, k - 1) for each in first_in_order(x, dim, k)])


def define_median(op: OpOverloadPacket, skips_nan: bool) -> None:
    @rule(op.dim)
    def median_along(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
        x, dim = with_dim(x, dim)
        size = x.shape[dim]
        if not skips_nan:
            # The greatest is the first NaN, if there is one.
            greatest, middle = find_extreme("max", x, dim), kthvalue(call, x, (size + 1) // 2, dim)
            greatest = shaped(call, greatest)
            return [greatest[0].isnan().where(*pair) for pair in zip(greatest, middle, strict=True)]
        # NaNs sort last.
        numbers = x.eq(x).cast(torch.int64).sum([dim], keepdim=True)
        place = (numbers.eq(0).where(size, numbers) - 1) // 2
        ordered = first_in_order(x, dim, size)
        return shaped(call, [elements(each, dim, place, unchecked=True).read() for each in ordered])

    @rule(op.default)
    def median(call: Call, x: Value) -> Value:
        require(x.numel, "an empty tensor has no median")
        return median_along(call, x.reshape((x.numel,)), 0)[0]


define_median(aten.median, skips_nan=False)
define_median(aten.nanmedian, skips_nan=True)


def find_extreme(combiner: str, x: Value, dim: int) -> list[Value]:
    """The element, and its index."""
    shape = reduced_shape(x.shape, [dim], keepdim=False)
    types = [TensorType(shape, x.dtype), TensorType(shape, torch.int64)]
    return x.builder.op(f"vmesh.extremum {combiner} {x} dim = {dim}", [x], types)


def define_extreme(combiner: str) -> None:
    @rule(getattr(aten, f"arg{combiner}"))
    def place(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
        if dim is not None or x.ndim < 2:
            return find_extreme(combiner, *with_dim(x, dim or 0))[1].reshape(call.shape)
        dims = range(x.ndim)
        is_best = x.eq(x.reduce(combiner, dims)) | x.isnan()
        return is_best.where(ravel(x, dims), x.numel).reduce("min", dims).reshape(call.shape)

    @rule(getattr(aten, combiner).dim)
    def value_and_place(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
        return shaped(call, find_extreme(combiner, *with_dim(x, dim)))


define_extreme("max")
define_extreme("min")


def search(bounds: Value, x: Value, right: bool) -> Value:
    """A binary search along the last dim of `bounds`, which is a vector or has the dims of `x`."""
    size, last = bounds.shape[-1], bounds.ndim - 1
    low, high = (x.builder.full(x.shape, end, torch.int64) for end in (0, size))
    for _ in range(size.bit_length()):
        middle = (low + high).apply("shift_right", 1)
        bound = (elements if last else slices)(bounds, last, middle, unchecked=True).read()
        is_below = (bound > x if right else bound >= x) | low.eq(high)
        low, high = is_below.where(low, middle + 1), is_below.where(middle, high)
    return low


@rule(aten.searchsorted)
def searchsorted(
    call: Call,
    bounds: Value,
    x: Operand,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    dtype = common_dtype(bounds, x)
    if sorter is not None:
        bounds = elements(bounds, bounds.ndim - 1, sorter).read()
    return call.convert(
        search(bounds.cast(dtype), call.convert(x, dtype), right or side == "right")
    )


@rule(aten.bucketize)
def bucketize(
    call: Call, x: Operand, bounds: Value, out_int32: bool = False, right: bool = False
) -> Value:
    return searchsorted(call, bounds, x, right=right)


@rule(aten.isin)
def isin(
    call: Call, x: Operand, among: Operand, assume_unique: bool = False, invert: bool = False
) -> Value:
    dtype = common_dtype(x, among)
    x, among = call.convert(x, dtype), call.convert(among, dtype)
    among = among.reshape((among.numel,))
    if among.numel <= MOST_COMPARED or dtype == torch.bool:
        found = x.unsqueeze(x.ndim).eq(among).reduce("max", [x.ndim])
    else:
        # With NaNs among the bounds the search would go past them.
        numbers = among.isnan().where(math.inf, among) if dtype.is_floating_point else among
        bounds = first_in_order(numbers, 0, among.numel)[0]
        place = search(bounds, x, right=False).minimum(among.numel - 1)
        found = slices(bounds, 0, place, unchecked=True).read().eq(x)
        if dtype.is_floating_point:
            found = found & (x.ne(math.inf) | among.eq(math.inf).reduce("max", [0]))
    return ~found if invert else found
