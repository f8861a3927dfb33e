"""Arithmetic, comparisons, logic and rounding."""

import math

import torch

from vmesh._torch.aten.arguments import common_dtype
from vmesh._torch.aten.registry import Call, Operand, Operator, aten, prims, require, rule
from vmesh._torch.aten.value import Value


def scaled(call: Call, x: Value, alpha: Operand) -> Value:
    return x if not isinstance(alpha, Value) and alpha == 1 else x * call.convert(alpha, x.dtype)


@rule(aten.add, takes_complex=True)
def add(call: Call, x: Value, y: Operand, alpha: Operand = 1) -> Value:
    return call.promote(x) + scaled(call, call.promote(y), alpha)


@rule(aten.sub, takes_complex=True)
def sub(call: Call, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return call.promote(x) - scaled(call, call.promote(y), alpha)


@rule(aten.rsub, takes_complex=True)
def rsub(call: Call, x: Value, y: Operand, alpha: Operand = 1) -> Value:
    return sub(call, y, x, alpha)


@rule(aten.mul, takes_complex=True)
def mul(call: Call, x: Value, y: Operand) -> Value:
    return call.promote(x) * call.promote(y)


@rule(aten.neg, aten._neg_view, aten._neg_view_copy, takes_complex=True)
def neg(call: Call, x: Value) -> Value:
    return -x


@rule(aten.reciprocal, takes_complex=True)
def reciprocal(call: Call, x: Value) -> Value:
    return 1 / call.promote(x)


# Signs and rounding.


def with_sign_of(magnitude: Value, x: Value) -> Value:
    return magnitude.apply("copysign", x)


def is_infinite(x: Value) -> Value:
    return abs(x).eq(math.inf)


@rule(aten.signbit)
def signbit(call: Call, x: Value) -> Value:
    return (with_sign_of(x.like(1), x) if x.dtype.is_floating_point else x) < 0


@rule(aten.copysign)
def copysign(call: Call, x: Value, y: Operand) -> Value:
    return with_sign_of(call.promote(x), call.promote(y))


@rule(aten.sign, aten.sgn, takes_complex=True)
def sign(call: Call, x: Value) -> Value:
    if x.dtype.is_complex:
        size = abs(x)
        size = size.eq(0).where(size.like(1), size)
        return (x.real / size).apply("complex", x.imag / size, dtype=x.dtype)
    return x if x.dtype == torch.bool else (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


@rule(aten.floor)
def floor(call: Call, x: Value) -> Value:
    return x.apply("floor") if x.dtype.is_floating_point else x


@rule(aten.ceil)
def ceil(call: Call, x: Value) -> Value:
    return x.apply("ceil") if x.dtype.is_floating_point else x


@rule(aten.trunc)
def trunc(call: Call, x: Value) -> Value:
    return x.apply("trunc") if x.dtype.is_floating_point else x


@rule(aten.frac)
def frac(call: Call, x: Value) -> Value:
    return x - x.apply("trunc")


@rule(aten.round)
def round_(call: Call, x: Value, decimals: int = 0) -> Value:
    if decimals == 0:
        return x.apply("round") if x.dtype.is_floating_point else x
    require(x.dtype.is_floating_point and abs(decimals) < 300, "it rounds to such decimals")
    x, scale = x.widen(), 10.0 ** abs(decimals)
    return (
        (x * scale).apply("round") / scale if decimals > 0 else (x / scale).apply("round") * scale
    )


# Division.


def truncated_remainder(x: Value, y: Value) -> Value:
    """C's fmod."""
    if not x.dtype.is_floating_point:
        rest = x % y
        return (rest.ne(0) & (x < 0).ne(y < 0)).where(rest - y, rest)
    return x.apply("fmod", y)


def floored_division(x: Value, y: Value) -> tuple[Value, Value]:
    """Python's divmod."""
    if not x.dtype.is_floating_point:
        return x // y, x % y
    rest = truncated_remainder(x, y)
    borrows = rest.ne(0) & (rest < 0).ne(y < 0)
    quotient = ((x - rest) / y - borrows.cast(x.dtype)).apply("round")
    quotient = quotient.eq(0).where(with_sign_of(x.like(0), x / y), quotient)
    return y.eq(0).where(x / y, quotient), borrows.where(rest + y, rest)


@rule(aten.div, takes_complex=True)
def div(call: Call, x: Value, y: Operand, rounding_mode: str | None = None) -> Value:
    x, y = call.promote(x), call.promote(y)
    if rounding_mode is None:
        return x / y
    if rounding_mode == "floor":
        return floored_division(x, y)[0]
    if x.dtype.is_floating_point:
        return (x / y).cast(call.dtype).apply("trunc")
    return (x - truncated_remainder(x, y)) // y


@rule(aten.floor_divide)
def floor_divide(call: Call, x: Value, y: Operand) -> Value:
    return div(call, x, y, "floor")


@rule(aten.remainder)
def remainder(call: Call, x: Operand, y: Operand) -> Value:
    return floored_division(call.convert(x).widen(), call.convert(y).widen())[1]


@rule(aten.fmod)
def fmod(call: Call, x: Value, y: Operand) -> Value:
    return truncated_remainder(call.convert(x).widen(), call.convert(y).widen())


# Powers.


def whole_power(x: Value, exponent: int) -> Value:
    if exponent <= 1:
        return x if exponent else x.filled(1)
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def power(x: Value, exponent: float) -> Value:
    """Takes the same short cuts as PyTorch, which differ from `pow` for -0.0 and -inf."""
    if exponent in (0, 1, 2, 3):
        return whole_power(x, int(exponent))
    if exponent in (-1, -2):
        return 1 / whole_power(x, int(-exponent))
    if exponent in (0.5, -0.5) and not x.dtype.is_complex:
        return x.apply("sqrt" if exponent > 0 else "rsqrt")
    return x.apply("pow", exponent)


def integer_power(x: Value, exponent: Value) -> Value:
    result, square = x.like(1), x
    for bit in range(torch.iinfo(x.dtype).bits):
        result = (exponent & (1 << bit)).ne(0).where(result * square, result)
        square = square * square
    return ((exponent < 0) & abs(x).ne(1)).where(0, result)


@rule(aten.pow, takes_complex=True)
def pow_(call: Call, x: Operand, exponent: Operand) -> Value:
    require(call.dtype != torch.bool, "its rule is for numbers")
    x = call.promote(x)
    is_whole = not (x.dtype.is_floating_point or x.dtype.is_complex)
    if isinstance(exponent, int | float):
        return whole_power(x, int(exponent)) if is_whole else power(x, exponent)
    exponent = call.promote(exponent)
    return integer_power(x, exponent) if is_whole else x.apply("pow", exponent)


# Comparisons and choices.


def define_comparison(predicate: str) -> None:
    @rule(getattr(aten, predicate), takes_complex=True)
    def compare(call: Call, x: Value, y: Operand) -> Value:
        dtype = common_dtype(x, y)
        return x.cast(dtype).compare(predicate, call.convert(y, dtype))


for _predicate in ("eq", "ne", "lt", "le", "gt", "ge"):
    define_comparison(_predicate)


@rule(aten.isnan)
def isnan(call: Call, x: Value) -> Value:
    return x.isnan()


@rule(aten.isinf)
def isinf(call: Call, x: Value) -> Value:
    return is_infinite(x) if x.dtype.is_floating_point else call.full(False)


@rule(aten.where.self, takes_complex=True)
def where(call: Call, condition: Value, x: Operand, y: Operand) -> Value:
    return condition.cast(torch.bool).where(call.convert(x), call.convert(y))


@rule(aten.masked_fill, takes_complex=True)
def masked_fill(call: Call, x: Value, mask: Value, fill: Operand) -> Value:
    return where(call, mask, fill, x)


@rule(aten.fmax)
def fmax(call: Call, x: Value, y: Value) -> Value:
    x, y = call.convert(x), call.convert(y)
    return (x.isnan() | (y > x)).where(y, x)


@rule(aten.fmin)
def fmin(call: Call, x: Value, y: Value) -> Value:
    x, y = call.convert(x), call.convert(y)
    return (x.isnan() | (y < x)).where(y, x)


@rule(aten.clamp)
def clamp(call: Call, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = call.convert(x)
    x = x if low is None else x.maximum(call.convert(low))
    return x if high is None else x.minimum(call.convert(high))


# Ops that vmesh has under another name.


def define_binary(name: str, *ops: Operator) -> None:
    @rule(*ops)
    def binary(call: Call, x: Operand, y: Operand) -> Value:
        return call.convert(x).apply(name, call.convert(y))


define_binary("max", aten.maximum, aten.clamp_min)
define_binary("min", aten.minimum, aten.clamp_max)
define_binary("and", aten.bitwise_and, aten.logical_and)
define_binary("or", aten.bitwise_or, aten.logical_or)
define_binary("xor", aten.bitwise_xor, aten.logical_xor)
define_binary("shift_left", aten.bitwise_left_shift, aten.__lshift__)
define_binary("shift_right", aten.bitwise_right_shift, aten.__rshift__)


@rule(aten.bitwise_not, aten.logical_not)
def not_(call: Call, x: Value) -> Value:
    return ~call.convert(x)


@rule(aten._to_copy, takes_complex=True)
def to_copy(call: Call, x: Value) -> Value:
    return call.convert(x)


@rule(prims.convert_element_type, takes_complex=True)
def convert_element_type(call: Call, x: Value, dtype: torch.dtype) -> Value:
    return call.convert(x)
