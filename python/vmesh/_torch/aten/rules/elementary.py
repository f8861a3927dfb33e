"""Elementary functions and activations. Those that vmesh lacks are written so as not to cancel."""

import math
from collections.abc import Callable

import torch

from vmesh._torch.aten.registry import Call, Operand, Operator, aten, rule
from vmesh._torch.aten.rules.arithmetic import is_infinite, with_sign_of
from vmesh._torch.aten.value import Value

# From here on x * x + 1 is x * x, even in f64.
HUGE = 1e9


Unary = Callable[[Value], Value]


def unary(*ops: Operator) -> Callable[[Unary], Unary]:
    """Makes a function of one float the rule of `ops`."""

    def register(function: Unary) -> Unary:
        rule(*ops)(lambda call, x: function(call.promote(x)))
        return function

    return register


def define_same_name(name: str, takes_complex: bool) -> None:
    @rule(getattr(aten, name), takes_complex=takes_complex)
    def same_name(call: Call, x: Value) -> Value:
        return call.promote(x).apply(name)


for _name in ("exp", "log", "sqrt", "sin", "cos", "tanh"):
    define_same_name(_name, takes_complex=True)
for _name in ("exp2", "expm1", "log2", "log1p", "rsqrt", "tan"):
    define_same_name(_name, takes_complex=False)
for _name in ("sigmoid", "erf", "erfc", "erfinv", "relu"):
    define_same_name(_name, takes_complex=False)


@unary(aten.log10)
def log10(x: Value) -> Value:
    """Exact at the powers of ten, where programs go on to round the result."""
    near = x.cast(torch.float64).log() * math.log10(math.e)
    if x.dtype != torch.float64:
        return near.cast(x.dtype)
    whole = near.apply("round")
    # A subnormal power has too few bits to tell it from its neighbours.
    slack = abs(whole) * (4 * torch.finfo(x.dtype).eps)
    is_power = (abs(x.like(10).apply("pow", whole) - x) <= x * 2.0**-52) & (
        abs(near - whole) <= slack
    )
    return is_power.where(whole, near)


@unary(aten.asin)
def asin(x: Value) -> Value:
    return x.apply("atan2", ((1 - x) * (1 + x)).sqrt())


@unary(aten.acos)
def acos(x: Value) -> Value:
    return ((1 - x) * (1 + x)).sqrt().apply("atan2", x)


@unary(aten.atan)
def atan(x: Value) -> Value:
    return x.apply("atan2", 1)


@rule(aten.atan2)
def atan2(call: Call, y: Value, x: Value) -> Value:
    return call.promote(y).apply("atan2", call.promote(x))


def half_exp(x: Value) -> Value:
    """exp(x) / 2, which is finite for a little longer than exp(x)."""
    root = (x * 0.5).exp()
    return root * 0.5 * root


@unary(aten.sinh)
def sinh(x: Value) -> Value:
    size = abs(x)
    grown = size.apply("expm1")
    return with_sign_of((size > 40).where(half_exp(size), (grown + grown / (grown + 1)) * 0.5), x)


@unary(aten.cosh)
def cosh(x: Value) -> Value:
    half = half_exp(abs(x))
    return half + 0.25 / half


@unary(aten.asinh)
def asinh(x: Value) -> Value:
    size = abs(x)
    near = (size + x * x / (1 + (1 + x * x).sqrt())).apply("log1p")
    return with_sign_of((size > HUGE).where(size.log() + math.log(2), near), x)


@unary(aten.acosh)
def acosh(x: Value) -> Value:
    near = (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).apply("log1p")
    return (x > HUGE).where(x.log() + math.log(2), near)


@unary(aten.atanh)
def atanh(x: Value) -> Value:
    return (x.apply("log1p") - (-x).apply("log1p")) * 0.5


@rule(aten.hypot)
def hypot(call: Call, x: Value, y: Value) -> Value:
    x, y = call.promote(x), call.promote(y)
    return abs(x.apply("complex", y, dtype=x.dtype.to_complex()))


def log_add_exp(x: Value, y: Value) -> Value:
    distance = x.eq(y).where(0, abs(x - y))  # Equal infinities would give NaN.
    return x.maximum(y) + (-distance).exp().apply("log1p")


@rule(aten.logaddexp)
def logaddexp(call: Call, x: Value, y: Value) -> Value:
    return log_add_exp(call.promote(x), call.promote(y))


@rule(aten.gelu)
def gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    return x.apply("gelu", suffix="approximate = tanh" if approximate == "tanh" else "")


@unary(aten.silu)
def silu(x: Value) -> Value:
    return x * x.apply("sigmoid")


@rule(aten.tanh_backward)
def tanh_backward(call: Call, grad: Value, y: Value) -> Value:
    y = call.promote(y)
    return call.promote(grad) * (1 - y * y)


@rule(aten.sigmoid_backward)
def sigmoid_backward(call: Call, grad: Value, y: Value) -> Value:
    y = call.promote(y)
    return call.promote(grad) * ((1 - y) * y)


@rule(aten.threshold_backward)
def threshold_backward(call: Call, grad: Value, x: Value, threshold: Operand) -> Value:
    return (call.promote(x) <= call.promote(threshold)).where(0, call.convert(grad))


@rule(aten.hardshrink_backward, aten.softshrink_backward)
def shrink_backward(call: Call, grad: Value, x: Value, radius: Operand) -> Value:
    return (abs(x) <= call.convert(radius)).where(0, grad)


@rule(aten.ldexp)
def ldexp(call: Call, x: Value, exponent: Value) -> Value:
    """In two halves, because the power alone can overflow where the result does not."""
    exponent = exponent.cast(call.promote(x).dtype)
    half = is_infinite(exponent).where(0, (exponent / 2).apply("floor"))
    return call.promote(x) * half.apply("exp2") * (exponent - half).apply("exp2")
