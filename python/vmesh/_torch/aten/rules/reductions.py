"""Reductions, norms and running totals."""

import math

import torch

from vmesh._torch.aten.arguments import Dims, reduced_dims, with_dim
from vmesh._torch.aten.registry import Call, Operator, aten, require, rule
from vmesh._torch.aten.rules.arithmetic import is_infinite, power
from vmesh._torch.aten.tables import count_reached, slices
from vmesh._torch.aten.value import Value, widened
from vmesh._torch.private import OpOverloadPacket


def reduce(call: Call, combiner: str, x: Value, dims: Dims) -> Value:
    """The result's shape says whether the dims are kept."""
    return x.reduce(combiner, reduced_dims(x, dims)).reshape(call.shape)


def define_reduction(combiner: str, *ops: Operator) -> None:
    @rule(*ops, takes_complex=combiner in ("sum", "avg"))
    def reduction(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        return reduce(call, combiner, call.convert(x), dims)


define_reduction("sum", aten.sum)
define_reduction("avg", aten.mean)
define_reduction("prod", aten.prod)
define_reduction("max", aten.amax, aten.max.default)
define_reduction("min", aten.amin, aten.min.default)


@rule(aten.aminmax)
def aminmax(call: Call, x: Value, dim: Dims = None, keepdim: bool = False) -> list[Value]:
    return [reduce(call, "min", x, dim), reduce(call, "max", x, dim)]


def define_truth(combiner: str, *ops: Operator) -> None:
    @rule(*ops)
    def truth(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        x = x.cast(torch.bool)
        # Unlike a sum, these take an empty list of dims at its word.
        is_idle = dims is not None and not isinstance(dims, int) and not dims
        return call.convert(x if is_idle else reduce(call, combiner, x, dims))


define_truth("max", aten.any, aten._is_any_true)
define_truth("min", aten.all, aten._is_all_true)


@rule(aten.nansum)
def nansum(call: Call, x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return reduce(call, "sum", call.convert(x.isnan().where(0, x)), dims)


@rule(aten.count_nonzero)
def count_nonzero(call: Call, x: Value, dims: Dims = None) -> Value:
    return reduce(call, "sum", call.convert(x.ne(0)), dims)


@rule(aten.logsumexp)
def logsumexp(call: Call, x: Value, dims: Dims, keepdim: bool = False) -> Value:
    x = call.promote(x)
    peak = x.reduce("max", reduced_dims(x, dims), keepdim=True)
    peak = is_infinite(peak).where(0, peak)
    return reduce(call, "sum", (x - peak).exp(), dims).log() + peak.reshape(call.shape)


@rule(aten.histc)
def histc(call: Call, x: Value, bins: int = 100, low: float = 0, high: float = 0) -> Value:
    require(low < high and math.isfinite(high - low), "its range comes from the data")
    x = x.widen().reshape((x.numel,))
    places = ((x - low) * bins / (high - low)).cast(torch.int64).minimum(bins - 1)
    places = ((x >= low) & (x <= high)).where(places, -1)
    counts = call.builder.full(call.shape, 0, torch.int64)
    return call.convert(slices(counts, 0, places, unchecked=True).write(counts.like(1), "sum"))


# Moments and norms.


@rule(aten.var_mean.correction)
def var_mean(
    call: Call, x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> list[Value]:
    moments = x.widen().var_mean(reduced_dims(x, dims), 1 if correction is None else correction)
    return [moment.reshape(call.shape) for moment in moments]


@rule(aten.var.correction)
def var(
    call: Call, x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Value:
    return var_mean(call, x, dims, correction)[0]


@rule(aten.std_mean.correction)
def std_mean(
    call: Call, x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> list[Value]:
    variance, mean = var_mean(call, x, dims, correction)
    return [variance.sqrt(), mean]


@rule(aten.std.correction)
def std(
    call: Call, x: Value, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Value:
    return std_mean(call, x, dims, correction)[0]


def norm_of(x: Value, order: float, dims: list[int]) -> Value:
    if order == 0:
        return x.ne(0).cast(x.dtype).sum(dims)
    if math.isinf(order):
        return abs(x).reduce("max" if order > 0 else "min", dims)
    if math.prod(x.shape[dim] for dim in dims) == 1:
        return abs(x).sum(dims)
    return power(power(x if order == 2 else abs(x), order).sum(dims), 1 / order)


@rule(aten.linalg_vector_norm, aten.norm, takes_complex=True)
def norm(
    call: Call, x: Value, order: float | None = 2, dims: Dims = None, keepdim: bool = False
) -> Value:
    require(x.numel, "an empty tensor has a norm of its own")
    x = (abs(x) if x.dtype.is_complex else x).cast(widened(call.dtype))
    return norm_of(x, 2 if order is None else order, reduced_dims(x, dims)).reshape(call.shape)


@rule(aten.dist)
def dist(call: Call, x: Value, y: Value, order: float = 2) -> Value:
    return norm(call, call.convert(x) - call.convert(y), order)


@rule(aten._cdist_forward)
def cdist(call: Call, x: Value, y: Value, order: float, mode: int | None) -> Value:
    return norm(call, x.unsqueeze(x.ndim - 1) - y.unsqueeze(y.ndim - 2), order, -1)


@rule(aten._pdist_forward)
def pdist(call: Call, x: Value, order: float = 2) -> Value:
    count, pair = x.shape[0], call.builder.arange(call.shape[0])
    row = call.builder.arange(count)
    row_start = row * (2 * count - 1 - row) // 2
    first = count_reached(row_start, pair.numel) - 1
    second = pair - slices(row_start, 0, first, unchecked=True).read() + first + 1
    rows = [slices(x, 0, which, unchecked=True).read() for which in (first, second)]
    return norm(call, rows[0] - rows[1], order, 1)


# Running totals.


@rule(aten.cumsum, takes_complex=True)
def cumsum(call: Call, x: Value, dim: int) -> Value:
    x, dim = with_dim(call.convert(x), dim)
    return x.scan("sum", dim).reshape(call.shape)


@rule(aten.cumprod)
def cumprod(call: Call, x: Value, dim: int) -> Value:
    x, dim = with_dim(call.convert(x), dim)
    return x.scan("prod", dim).reshape(call.shape)


def define_running_extreme(combiner: str, op: OpOverloadPacket) -> None:
    @rule(op)
    def running_extreme(call: Call, x: Value, dim: int) -> list[Value]:
        x, dim = with_dim(x, dim)
        best = x.scan(combiner, dim)
        latest = (x.eq(best) | x.isnan()).where(x.positions(dim), 0).scan("max", dim)
        return [best.reshape(call.shape), latest.reshape(call.shape)]


define_running_extreme("max", aten.cummax)
define_running_extreme("min", aten.cummin)


@rule(aten.logcumsumexp, aten._logcumsumexp)
def logcumsumexp(call: Call, x: Value, dim: int) -> Value:
    """By doubling. One shift by the maximum would lose the early, small totals. A total is kept
    apart from its peak, so that it is rounded beside that only once.
    """
    peak, dim = with_dim(x.widen(), dim)
    total = peak.filled(1)
    for bit in range((peak.shape[dim] - 1).bit_length()):
        margins = dim, 1 << bit, -(1 << bit)
        other_peak, other = peak.pad(*margins, -math.inf), total.pad(*margins)
        ratio = peak.eq(other_peak).where(1, (-abs(peak - other_peak)).exp())
        total = (peak >= other_peak).where(total + other * ratio, total * ratio + other)
        peak = peak.maximum(other_peak)
    x = peak + total.log()
    return x.reshape(call.shape)
