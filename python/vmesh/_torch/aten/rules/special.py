"""The special functions that probability needs.

Each is a series or a recurrence that is evaluated in f64, and is good to the last bits of an f32.
That is not enough for f64 tensors, which take the fallback.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable

import torch

from vmesh._torch.aten.registry import Call, Operator, aten, require, rule
from vmesh._torch.aten.rules.arithmetic import is_infinite, with_sign_of
from vmesh._torch.aten.rules.elementary import Unary
from vmesh._torch.aten.value import Value

# The Bernoulli numbers of even index. Their series hold from ASYMPTOTIC on.
BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
ASYMPTOTIC = 8


def evaluate(call: Call, function: Unary, x: Value) -> Value:
    require(call.dtype != torch.float64, "its rule has only the precision of f32")
    return call.convert(function(call.convert(x).cast(torch.float64)))


def special(*ops: Operator) -> Callable[[Unary], Unary]:
    def register(function: Unary) -> Unary:
        rule(*ops)(lambda call, x: evaluate(call, function, x))
        return function

    return register


def polynomial(x: Value, coefficients: Iterable[float]) -> Value:
    """The constant term comes first."""
    highest, *lower = reversed(list(coefficients))
    return functools.reduce(lambda total, each: total * x + each, lower, x.like(highest))


# The gamma function's family: reflect to the right half, step up to where the series holds.


def half_turns(x: Value) -> Value:
    """pi * x, less the nearest multiple of pi."""
    return (x - x.apply("round")) * math.pi


def steps_up(x: Value) -> list[Value]:
    return [x + step for step in range(ASYMPTOTIC)]


@special(aten.lgamma)
def log_gamma(x: Value) -> Value:
    right = (x < 0).where(1 - x, x)
    z = right + ASYMPTOTIC
    series = polynomial(1 / (z * z), (b / (n * (n - 1)) for n, b in BERNOULLI.items())) / z
    y = (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + series
    y = y - functools.reduce(operator.mul, steps_up(right)).log()
    y = (x < 0).where((math.pi / abs(half_turns(x).apply("sin"))).log() - y, y)
    return is_infinite(x).where(math.inf, (x.eq(1) | x.eq(2)).where(0, y))


@special(aten.digamma)
def digamma(x: Value) -> Value:
    right = (x < 0).where(1 - x, x)
    z = right + ASYMPTOTIC
    series = polynomial(1 / (z * z), (b / n for n, b in BERNOULLI.items())) / (z * z)
    y = z.log() - 0.5 / z - series - sum(1 / each for each in steps_up(right))
    reflected = half_turns(x).eq(0).where(math.nan, y - math.pi / half_turns(x).apply("tan"))
    return (x < 0).where(reflected, x.eq(0).where(-1 / x, y))


def trigamma(x: Value) -> Value:
    right = (x < 0.5).where(1 - x, x)
    z = right + ASYMPTOTIC
    series = polynomial(1 / (z * z), BERNOULLI.values()) / z
    y = (1 + (0.5 + series) / z) / z + sum(1 / (each * each) for each in steps_up(right))
    # Near a pole PyTorch's value is that of an angle rounded to f32.
    sine = (x.cast(torch.float32) * math.pi).cast(x.dtype).apply("sin")
    return (x < 0.5).where(math.pi**2 / (sine * sine) - y, y)


@rule(aten.polygamma)
def polygamma(call: Call, order: int, x: Value) -> Value:
    require(order <= 1, "its rule is for the first two derivatives")
    return evaluate(call, trigamma if order else digamma, x)


# The normal distribution's tails.

# Up to here erfc is far from underflowing, and from here a short continued fraction converges.
TAIL = 20


@special(aten.special_erfcx)
def scaled_erfc(x: Value) -> Value:
    fraction = x
    for depth in range(4, 0, -1):
        fraction = x + depth / 2 / fraction
    return (x > TAIL).where(1 / math.sqrt(math.pi) / fraction, (x * x).exp() * x.apply("erfc"))


@special(aten.special_log_ndtr)
def log_ndtr(x: Value) -> Value:
    t = x / math.sqrt(2)
    return (x < 0).where((scaled_erfc(-t) / 2).log() - t * t, (t.apply("erfc") / -2).apply("log1p"))


# Modified Bessel functions of the first kind.


def scaled_bessel(x: Value, order: int) -> Value:
    """I(x) / exp(|x|): a power series near zero, and Hankel's expansion beyond."""
    size = abs(x)
    terms = (1 / (math.factorial(k) * math.factorial(k + order)) for k in range(24))
    near = polynomial(x * x / 4, terms) * (-size).exp()
    ratios = (((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, 12))
    far = polynomial(1 / size, itertools.accumulate(ratios, operator.mul, initial=1.0))
    y = (size < 12).where(near * size / 2 if order else near, far / (2 * math.pi * size).sqrt())
    return with_sign_of(y, x) if order else y


def define_bessel(order: int, scaled: Operator, *plain: Operator) -> None:
    special(scaled)(lambda x: scaled_bessel(x, order))
    # The exponential overflows in f32, as PyTorch's does.
    special(*plain)(
        lambda x: scaled_bessel(x, order) * abs(x).cast(torch.float32).exp().cast(x.dtype)
    )


define_bessel(0, aten.special_i0e, aten.i0, aten.special_modified_bessel_i0)
define_bessel(1, aten.special_i1e, aten.special_i1, aten.special_modified_bessel_i1)
