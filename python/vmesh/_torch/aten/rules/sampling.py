"""Random ops. They have PyTorch's distributions, but vmesh's bits, which no mesh changes."""

import math
from collections.abc import Sequence

import torch

from vmesh._torch.aten.registry import Call, Operand, aten, require, rule
from vmesh._torch.aten.rules.ordering import first_in_order, search
from vmesh._torch.aten.syntax import format_real
from vmesh._torch.aten.value import Value, widened


def draw(
    call: Call, name: str, shape: Sequence[int], dtype: torch.dtype, **settings: float
) -> Value:
    text = "".join(f" {key} = {format_real(number)}" for key, number in settings.items())
    builder = call.builder
    return builder.arrange(builder.factory(f"{name} {builder.key()}{text}", shape, dtype))


def unit(call: Call) -> Value:
    """Uniform in [0, 1), for each element of the result."""
    return draw(call, "uniform", call.shape, torch.promote_types(call.dtype, torch.float32))


def open_unit(call: Call, shape: Sequence[int]) -> Value:
    """Uniform in (0, 1), and in f64, since the tails of a distribution come from its last bits."""
    return draw(call, "uniform", shape, torch.float64).maximum(2.0**-54)


@rule(aten.uniform)
def uniform(call: Call, like: object, low: float = 0.0, high: float = 1.0) -> Value:
    value = draw(call, "uniform", call.shape, call.dtype, low=low, high=high)
    # Rounding can reach the upper end, which PyTorch leaves out.
    return value.eq(high).where(low, value)


@rule(aten.rand, aten.rand_like)
def rand(call: Call, shape: object) -> Value:
    return uniform(call, shape)


@rule(aten.normal_functional, takes_complex=True)
def normal_like(call: Call, like: object, mean: float = 0.0, std: float = 1.0) -> Value:
    if not call.dtype.is_complex:
        return draw(call, "normal", call.shape, call.dtype, mean=mean, std=std)
    dtype, std = call.dtype.to_real(), std / math.sqrt(2)
    real, imag = (draw(call, "normal", call.shape, dtype, mean=mean, std=std) for _ in range(2))
    return real.apply("complex", imag, dtype=call.dtype)


@rule(aten.randn, aten.randn_like, takes_complex=True)
def randn(call: Call, shape: object) -> Value:
    return normal_like(call, shape)


@rule(aten.normal)
def normal(call: Call, mean: Operand, std: Operand = 1.0, shape: object = None) -> Value:
    if isinstance(std, Value):
        call.builder.check(std >= 0, std, "normal needs a std that is not negative")
    standard = draw(call, "normal", call.shape, widened(call.dtype))
    return standard * call.promote(std) + call.promote(mean)


@rule(aten.log_normal)
def log_normal(call: Call, like: Value, mean: float = 1.0, std: float = 2.0) -> Value:
    return normal(call, mean, std).exp()


@rule(aten.exponential)
def exponential(call: Call, like: Value, rate: float = 1.0) -> Value:
    return call.convert(open_unit(call, call.shape).log() / -rate)


@rule(aten.cauchy)
def cauchy(call: Call, like: Value, median: float = 0.0, sigma: float = 1.0) -> Value:
    return call.convert(
        ((open_unit(call, call.shape) - 0.5) * math.pi).apply("tan") * sigma + median
    )


@rule(aten.geometric)
def geometric(call: Call, like: Value, p: float) -> Value:
    require(0 < p < 1, "p must lie between 0 and 1")
    return call.convert((open_unit(call, call.shape).log() / math.log1p(-p)).apply("ceil"))


@rule(aten.bernoulli)
def bernoulli(call: Call, x: Value, p: Operand | None = None) -> Value:
    value = unit(call)
    p = x if p is None else p
    if isinstance(p, Value):
        call.builder.check((p >= 0) & (p <= 1), p, "bernoulli needs probabilities from 0 to 1")
    else:
        require(0 <= p.real <= 1, "p must lie between 0 and 1")
    return call.convert(value < call.convert(p, value.dtype))


@rule(aten.native_dropout)
def dropout(call: Call, x: Value, p: float, train: bool | None) -> list[Value]:
    if train is False:
        return [x, call.builder.full(x.shape, True, torch.bool)]
    kept = unit(call) >= p
    return [dropout_backward(call, x, kept, 1 / (1 - p) if p < 1 else 0), kept]


@rule(aten.native_dropout_backward)
def dropout_backward(call: Call, grad: Value, kept: Value, scale: float) -> Value:
    grad = call.promote(grad)
    return grad * (kept.cast(grad.dtype) * scale)


@rule(aten.rrelu_with_noise_functional)
def rrelu(
    call: Call, x: Value, noise: Value, low: float = 1 / 8, high: float = 1 / 3, train: bool = False
) -> list[Value]:
    slope = (x <= 0).where(uniform(call, x, low, high) if train else x.like((low + high) / 2), 1)
    return [x * slope, slope if train else noise]


# Integers.


def integers(call: Call, low: int, high: int) -> Value:
    """Uniform in [low, high), from 64 random bits."""
    require(isinstance(high, int) and low < high, "its range must be of integers, and not empty")
    upper, lower = (
        (draw(call, "uniform", call.shape, torch.float64) * 2.0**32).cast(torch.uint64)
        for _ in range(2)
    )
    bits = upper.apply("shift_left", 32) | lower
    offset = bits % (high - low) if high - low < 1 << 64 else bits
    return call.convert(offset.cast(torch.int64) + low)


@rule(aten.randint)
def randint(call: Call, *bounds_and_shape: int) -> Value:
    return integers(call, *(0, *bounds_and_shape)[-3:-1])


@rule(aten.randint_like)
def randint_like(call: Call, like: Value, *bounds: int) -> Value:
    return integers(call, *(0, *bounds)[-2:])


@rule(aten.random.default, aten.random.to)
def random_below(call: Call, like: Value, high: int | None = None) -> Value:
    return random_between(call, like, 0, high)


@rule(getattr(aten.random, "from"))
def random_between(call: Call, like: Value, low: int, high: int | None) -> Value:
    if high is not None:
        return integers(call, low, high)
    if call.dtype.is_floating_point:
        return integers(call, low, int(2 / torch.finfo(call.dtype).eps) + 1)
    return integers(call, low, 2 if call.dtype == torch.bool else torch.iinfo(call.dtype).max + 1)


@rule(aten.randperm)
def randperm(call: Call, count: int) -> Value:
    # As whole numbers they spread evenly over the buckets of the sort.
    keys = (open_unit(call, call.shape) * 2.0**53).cast(torch.int64)
    return call.convert(first_in_order(keys, 0, count)[1])


@rule(aten.multinomial)
def multinomial(call: Call, weights: Value, count: int, replacement: bool = False) -> Value:
    weights, last = weights.cast(torch.float64), weights.ndim - 1
    total = weights.sum([last], keepdim=True)
    is_valid = (weights >= 0) & (total > 0) & (total < math.inf)
    call.builder.check(is_valid, weights, "multinomial needs finite weights from 0, not all zero")
    if replacement and count > 1:
        running = weights.scan("sum", last)
        spins = open_unit(call, call.shape) * running.reduce("max", [last], keepdim=True)
        return search(running, spins, right=False)
    # A race, in which each class arrives after an exponential time with its weight as the rate.
    return first_in_order(weights / -open_unit(call, weights.shape).log(), last, count, True)[1]
