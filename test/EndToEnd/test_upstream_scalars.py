"""The ops of arith and math, against NumPy."""

import operator

import numpy as np
import pytest

from upstream import Upstream


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def on_integers(function, dtype, signed):
    """Applies a function of Python integers, to which the operands' bits are signed or not."""
    width = 1 if dtype is np.bool_ else np.iinfo(dtype).bits

    def read(bits):
        number = int(bits) % 2**width
        return number - 2**width if signed and number >> (width - 1) else number

    def apply(*arrays):
        results = [function(*map(read, x)) % 2**width for x in zip(*arrays, strict=True)]
        return np.array(results, np.uint64).astype(dtype)

    return apply


def edge_integers(dtype):
    if dtype is np.bool_:
        return np.array([False, True]), 1
    info = np.iinfo(dtype)
    return np.array([info.min, -7, -2, -1, 0, 1, 2, 7, 100, info.max], dtype), info.bits


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.int64])
def test_integer_arithmetic(target, dtype):
    program = Upstream()
    values, width = edge_integers(dtype)
    a, b = pairs(values)
    divisors, counts = np.where(b == 0, dtype(1), b), (b.astype(np.int64) % width).astype(dtype)
    for name, function, second in [
        ("addi", operator.add, b),
        ("subi", operator.sub, b),
        ("muli", operator.mul, b),
        ("xori", operator.xor, b),
        *((f"max{sign}i", max, b) for sign in "su"),
        *((f"min{sign}i", min, b) for sign in "su"),
        *((f"div{sign}i", truncated, divisors) for sign in "su"),
        *((f"rem{sign}i", lambda x, y: x - truncated(x, y) * y, divisors) for sign in "su"),
        *((f"ceildiv{sign}i", lambda x, y: -(-x // y), divisors) for sign in "su"),
        ("floordivsi", operator.floordiv, divisors),
        ("shli", operator.lshift, counts),
        *((f"shr{sign}i", operator.rshift, counts) for sign in "su"),
    ]:
        oracle = on_integers(function, dtype, signed=name.endswith("si"))
        program.elementwise_function(f"arith.{name} %a, %b : $A", [a, second], oracle)
    for sign in "su":
        program.elementwise_function(
            f"%low, %r = arith.mul{sign}i_extended %a, %b : $A",
            [a, b],
            on_integers(lambda x, y: x * y >> width, dtype, sign == "s"),
        )
        for name in ("lt", "le", "gt", "ge"):
            oracle = on_integers(getattr(operator, name), dtype, sign == "s")
            program.elementwise_function(
                f"arith.cmpi {sign}{name}, %a, %b : $A",
                [a, b],
                lambda x, y, oracle=oracle: oracle(x, y) != 0,
            )
    carry = on_integers(lambda x, y: x + y >> width, dtype, signed=False)
    program.elementwise_function(
        "%sum, %r = arith.addui_extended %a, %b : $A, $R", [a, b], lambda x, y: carry(x, y) != 0
    )
    for name, function in [
        ("absi", abs),
        ("ctpop", int.bit_count),
        ("ctlz", lambda x: width - x.bit_length()),
        ("cttz", lambda x: (x & -x).bit_length() - 1 if x else width),
    ]:
        oracle = on_integers(function, dtype, signed=name == "absi")
        program.elementwise_function(f"math.{name} %a : $A", [values], oracle)
    program.check(*target)


def test_casts_and_float_comparisons(target):
    program = Upstream()
    small, flags = np.array([-128, -1, 0, 2, 127], np.int8), np.array([True, False])
    for name, x, oracle in [
        ("extsi", small, lambda x: x.astype(np.int32)),
        ("extui", small, lambda x: x.view(np.uint8).astype(np.int32)),
        ("extsi", flags, lambda x: -x.astype(np.int32)),
        ("extui", flags, lambda x: x.astype(np.int32)),
        ("trunci", small, lambda x: x % 2 == 1),
        ("sitofp", small, lambda x: x.astype(np.float32)),
        ("uitofp", small, lambda x: x.view(np.uint8).astype(np.float32)),
        ("fptosi", np.float32([-2.7, 2.7]), lambda x: x.astype(np.int8)),
        ("fptoui", np.float32([0.5, 200.7]), lambda x: x.astype(np.uint8).view(np.int8)),
        ("truncf", np.float64([0.1, 1e300]), lambda x: x.astype(np.float32)),
    ]:
        program.elementwise_function(f"arith.{name} %a : $A to $R", [x], oracle)

    a, b = pairs(np.float32([-np.inf, -1, 2, np.nan]))
    oracles = {"false": lambda x, y: x < -np.inf, "true": lambda x, y: ~(x < -np.inf)}
    oracles |= {
        "uno": lambda x, y: np.isnan(x) | np.isnan(y),
        "ord": lambda x, y: (x < y) | (x >= y),
    }
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, name)
        oracles[f"o{name}"] = lambda x, y, holds=holds: holds(x, y) & oracles["ord"](x, y)
        oracles[f"u{name}"] = lambda x, y, holds=holds: holds(x, y) | oracles["uno"](x, y)
    for name, oracle in oracles.items():
        program.elementwise_function(f"arith.cmpf {name}, %a, %b : $A", [a, b], oracle)
    for name, oracle in [("maximumf", np.maximum), ("maxnumf", np.fmax), ("minnumf", np.fmin)]:
        program.elementwise_function(f"arith.{name} %a, %b : $A", [a, b], oracle)
    program.check(*target)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_formulas(target, dtype):
    program = Upstream()
    info = np.finfo(dtype)
    sizes = [0, 1e-30, 1e-5, 0.3, np.nextafter(dtype(0.5), 0), 0.5, 1 - info.eps, 1, 1 + info.eps]
    sizes += [2.5, 8, 19, 21, np.log(info.max) + 0.5, 1000, 1e9, info.max, np.inf, np.nan]
    x = np.concatenate([dtype(sizes), -dtype(sizes)])
    oracles = {
        name: getattr(np, name) for name in ("sinh", "cosh", "cbrt", "exp2", "log2", "log10")
    }
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
        oracles[f"a{name}"] = getattr(np, f"arc{name}")
    for name, oracle in oracles.items():
        program.elementwise_function(f"math.{name} %a : $A", [x], oracle, rtol=8 * info.eps)
    for name, oracle in [
        ("trunc", np.trunc),
        ("round", lambda x: np.copysign(np.trunc(x) + np.sign(x) * (abs(x) % 1 >= 0.5), x)),
        ("isnan", np.isnan),
        ("isinf", np.isinf),
        ("isfinite", np.isfinite),
        ("isnormal", lambda x: np.isfinite(x) & (abs(x) >= info.tiny)),
    ]:
        program.elementwise_function(f"math.{name} %a : $A", [x], oracle)
    powers = np.arange(1, 10, dtype=dtype)
    # These are exact, which NumPy's own logarithms are not with AVX-512.
    for base in 2, 10:
        exact = np.vectorize({base**n: dtype(n) for n in range(1, 10)}.get)
        x_of_base = dtype(base ** np.arange(1, 10))
        program.elementwise_function(f"math.log{base} %a : $A", [x_of_base], exact)
    program.elementwise_function("%s, %r = math.sincos %a : $A", [powers], np.cos, rtol=1e-5)
    program.elementwise_function(
        "math.clampf %a to [%b, %c] : $A", [powers, powers * 0 + 3, powers * 0 + 6], np.clip
    )
    if dtype is np.float32:
        # Rounding the product first would give zero.
        near = 1 + powers * info.eps
        program.elementwise_function(
            "math.fma %a, %a, %b : $A",
            [near, -(near * near)],
            lambda x, y: (x.astype("f8") ** 2 + y).astype(dtype),
        )
    program.elementwise_function("math.copysign %a, %b : $A", pairs(x[~np.isnan(x)]), np.copysign)
    program.elementwise_function(
        "math.fpowi %a, %b : $A, $B",
        [-powers, np.arange(-4, 5, dtype=np.int32)],
        lambda x, n: x ** n.astype(dtype),
        rtol=8 * info.eps,
    )
    program.check(*target)
