"""The vector math functions keep the errors that docs/language.md states."""

import mpmath
import numpy as np
import pytest
import torch

import vmesh

# In f32 and in f64.
ULPS = {
    "exp": (1.1, 1.1),
    "exp2": (4, 4),
    "expm1": (4, 4),
    "log2": (4, 4),
    "erfc": (4, 4),
    "log": (1.1, 4),
    "log1p": (4, 4),
    "sin": (4, 4),
    "cos": (4, 4),
    "tan": (4, 4),
    "tanh": (4.3, 4),
    "erf": (4.5, 4),
    "erfinv": (3.6, 4),
    "atan2": (4, 4),
    "pow": (1.1, 1.1),
}
BINARY = {"atan2": mpmath.atan2, "pow": mpmath.power}
UNNAMED = {"exp2": lambda x: mpmath.power(2, x), "log2": lambda x: mpmath.log(x, 2)}


def run(name, *operands):
    type_ = f"tensor<{operands[0].size}xf{8 * operands[0].itemsize}>"
    names = [f"%x{n}" for n in range(len(operands))]
    function = vmesh.compile(f"""
      func.func @main({", ".join(f"{x}: {type_}" for x in names)}) -> {type_} {{
        %y = vmesh.{name} {", ".join(names)} : {type_}
        return %y : {type_}
      }}""")
    return function(*operands)[0].full()


def greatest_error(got, want):
    """In units in the last place, where the result is a normal number."""
    limits = np.finfo(got.dtype)
    is_normal = (abs(want) >= limits.smallest_normal) & (abs(want) <= limits.max / 2)
    got, want = got[is_normal], want[is_normal]
    assert len(got) > 100
    return float((abs(got - want) / np.spacing(abs(want).astype(got.dtype))).max())


def measure_f32(name, stride):
    """Over every `stride`-th f32."""
    x = np.arange(0, 1 << 32, stride, np.int64).astype(np.uint32).view(np.float32)
    x = x[~np.isnan(x)]
    operands = [x, np.resize(np.linspace(-4, 4, 1001, dtype=x.dtype), x.size)][
        : 1 + (name in BINARY)
    ]
    want = getattr(torch, name)(*(torch.from_numpy(each).double() for each in operands))
    return greatest_error(run(name, *operands), want.numpy())


def measure_f64(name, count):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, count) * np.exp(rng.uniform(-6, 6.5, count))
    x = np.tanh(x / 30) * (1 - 2**-53) if name == "erfinv" else x
    x = abs(x) if name in ("log", "log2", "log1p", "pow") else x
    operands = [x, rng.uniform(-4, 4, count)][: 1 + (name in BINARY)]
    oracle = BINARY.get(name) or UNNAMED.get(name) or getattr(mpmath, name)
    with mpmath.workdps(30):
        want = np.array([oracle(*map(float, each)) for each in zip(*operands, strict=True)])
        return greatest_error(run(name, *operands), want)


@pytest.mark.parametrize("name", ULPS)
def test_error_in_ulps(name):
    assert measure_f32(name, 257 * 16) <= ULPS[name][0]
    assert measure_f64(name, 1000) <= ULPS[name][1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sine_is_never_past_one(dtype):
    near = np.linspace(-1, 1, 100001) * np.finfo(dtype).eps ** 0.5
    assert abs(run("sin", (near + np.pi / 2).astype(dtype))).max() <= 1
    assert abs(run("cos", (near + np.pi).astype(dtype))).max() <= 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_of_two_and_remainders_are_exact(dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    np.testing.assert_array_equal(run("exp2", exponents.astype(dtype)), powers)
    np.testing.assert_array_equal(run("log2", powers), exponents)
    # The quotients are just short of whole numbers, which rise past what a float holds.
    y = rng.uniform(-2, 2, 20000).astype(dtype)
    x = np.nextafter(y * np.logspace(0, 20, len(y)).round().astype(dtype), dtype(0))
    np.testing.assert_array_equal(run("fmod", x, y), np.fmod(x, y))


def test_exp_in_f64_reaches_both_ends_of_the_range():
    x = np.array([-np.inf, -746, -745, -720, 0, 709.7, 710, np.inf, np.nan])
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(run("exp", x), np.exp(x), rtol=1e-10)
