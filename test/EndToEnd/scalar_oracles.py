"""What the elementwise ops must give, and the special values to ask them about.

NumPy has no bf16, so one is held here as an f32 that has been rounded to it.
"""

import math
from statistics import NormalDist

import numpy as np

from programs import DTYPES

FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = [element for element in DTYPES if np.dtype(DTYPES[element]).kind in "iu"]

erf = np.vectorize(math.erf, otypes=["f8"])


def _erfinv(y):
    if not abs(y) < 1:
        return math.copysign(math.inf, y) if abs(y) == 1 else math.nan
    x = math.copysign(NormalDist().inv_cdf((1 - abs(y)) / 2) / math.sqrt(2), y)
    # 1 - |y| loses the digits of a small y, and a step of Newton's method brings them back.
    if abs(y) < 0.5:
        x -= (math.erf(x) - y) * math.exp(x * x) * math.sqrt(math.pi) / 2
    return x


def _gelu_tanh(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


# Each table maps an op's text to a function of arrays. The float ones are given f64.
COMPARISONS = {
    "compare eq {0}, {1}": np.equal,
    "compare ne {0}, {1}": np.not_equal,
    "compare lt {0}, {1}": np.less,
    "compare le {0}, {1}": np.less_equal,
    "compare gt {0}, {1}": np.greater,
    "compare ge {0}, {1}": np.greater_equal,
}
_BITWISE = {
    "and {0}, {1}": np.bitwise_and,
    "or {0}, {1}": np.bitwise_or,
    "xor {0}, {1}": np.bitwise_xor,
    "not {0}": np.invert,
}
_SUM_AND_PRODUCT = {"add {0}, {1}": np.add, "mul {0}, {1}": np.multiply}
_SIGNED = {"sub {0}, {1}": np.subtract, "neg {0}": np.negative, "abs {0}": np.abs}
_EXTREMA = {"max {0}, {1}": np.maximum, "min {0}, {1}": np.minimum}
# Which zero these give for 0 and -0 is left open.
FLOAT_EXTREMA = {**_EXTREMA, "relu {0}": lambda x: np.maximum(x, 0)}

BOOLEAN_OPS = {**_SUM_AND_PRODUCT, **_EXTREMA, **_BITWISE}
INTEGER_OPS = {
    **BOOLEAN_OPS,
    **_SIGNED,
    **FLOAT_EXTREMA,
    "shift_left {0}, {1}": np.left_shift,
    "shift_right {0}, {1}": np.right_shift,
    "floor_div {0}, {1} {{unchecked}}": np.floor_divide,
    "remainder {0}, {1} {{unchecked}}": np.remainder,
}
CHECKED_DIVISIONS = {"floor_div {0}, {1}": np.floor_divide, "remainder {0}, {1}": np.remainder}
EXACT_FLOAT_OPS = {
    **_SUM_AND_PRODUCT,
    **_SIGNED,
    "div {0}, {1}": np.divide,
    "copysign {0}, {1}": np.copysign,
    "fmod {0}, {1}": np.fmod,
    "sqrt {0}": np.sqrt,
    "floor {0}": np.floor,
    "ceil {0}": np.ceil,
    "trunc {0}": np.trunc,
    "round {0}": np.rint,
}
APPROXIMATE_FLOAT_OPS = {
    "pow {0}, {1}": np.power,
    "atan2 {0}, {1}": np.arctan2,
    "exp {0}": np.exp,
    "exp2 {0}": np.exp2,
    "log2 {0}": np.log2,
    "erfc {0}": np.vectorize(math.erfc, otypes=["f8"]),
    "expm1 {0}": np.expm1,
    "log {0}": np.log,
    "log1p {0}": np.log1p,
    "rsqrt {0}": lambda x: 1 / np.sqrt(x),
    "sin {0}": np.sin,
    "cos {0}": np.cos,
    "tan {0}": np.tan,
    "tanh {0}": np.tanh,
    "sigmoid {0}": lambda x: 1 / (1 + np.exp(-x)),
    "erf {0}": erf,
    "erfinv {0}": np.vectorize(_erfinv, otypes=["f8"]),
}
GELUS = {
    "gelu {0}": lambda x: 0.5 * x * (1 + erf(x / math.sqrt(2))),
    "gelu {0} approximate = tanh": _gelu_tanh,
}


def _round_to_bf16(x):
    x = x.astype(np.float32)
    bits = x.view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return np.where(np.isnan(x), x, rounded.view(np.float32))


def cast(x, element):
    """vmesh.cast. NumPy leaves a float that an integer cannot hold undefined."""
    if element == "bf16":
        return _round_to_bf16(x)
    if x.dtype.kind != "f" or element not in INTEGERS:
        return x.astype(DTYPES[element])
    limits = np.iinfo(DTYPES[element])
    clamped = (0 if math.isnan(v) else int(min(max(v, limits.min), limits.max)) for v in x.tolist())
    return np.array(list(clamped), DTYPES[element])


def special_values(element):
    if element == "i1":
        return np.array([False, True])
    if element in INTEGERS:
        limits = np.iinfo(DTYPES[element])
        values = {0, 1, 2, 3, 7, 100, limits.bits - 1, limits.bits, limits.max - 1, limits.max}
        values |= {-1, -2, -7, limits.min + 1, limits.min} if limits.min else {limits.max // 2 + 1}
        return np.array(sorted(values), DTYPES[element])
    limits = np.finfo(DTYPES.get(element, np.float32))
    largest = 255 * 2.0**120 if element == "bf16" else limits.max
    magnitudes = [0, limits.smallest_subnormal, limits.tiny, 1e-3, 0.5, 1, 2.5, 3, largest, np.inf]
    magnitudes = np.array(magnitudes, "f8")
    return cast(np.concatenate([magnitudes, -magnitudes, [np.nan]]), element)


def ordinary_values(element, count, rng):
    if element == "i1":
        return rng.random(count) < 0.5
    if element in INTEGERS:
        return np.frombuffer(rng.bytes(8 * count), DTYPES[element])[:count]
    return cast(rng.standard_normal(count) * 10.0 ** rng.integers(-2, 2, count), element)
