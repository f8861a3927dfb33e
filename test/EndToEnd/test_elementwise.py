"""Every elementwise op against NumPy, on every element type that it takes."""

import platform
import re

import numpy as np
import pytest

import scalar_oracles as oracles
from programs import ROOT, Program
from scalar_oracles import FLOATS, INTEGERS, cast, ordinary_values, special_values

# Overflow, NaN and division by zero are what these tests are about.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# A unit in the last place for the types that are computed in f32, and 16 for the others.
RTOL = {"f16": 2.0**-10, "bf16": 2.0**-7, "f32": 2.0**-19, "f64": 2.0**-48}
# Subnormal results have few digits to be right in.
ATOL = {"f16": 2.0**-24, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}
# Where approximations change branch, saturate or overflow, and where rounding ties.
EDGES = np.array([1e-20, 1e-6, 0.625, 0.999, 1.5, np.pi / 2, np.pi, 4, 9, 20, 87, 88.5, 104, 709.5])


class Operands:
    """Arguments of one element type, which pass through f32 if no .npy file can hold them."""

    def __init__(self, program, element, *arrays):
        self.program, self.element = program, element
        self.arrays = [array.astype("f8") if element in FLOATS else array for array in arrays]
        arguments = [program.argument(array, "shard(0), replicate") for array in arrays]
        self.values = [program.cast(argument, element) for argument in arguments]

    def expect(self, result, want, **tolerance):
        stored = self.program.cast(result, "f32") if result.element == "bf16" else result
        self.program.expect(stored, cast(want, result.element), label=result.source, **tolerance)

    def expect_each(self, table, element=None, **tolerance):
        for text, oracle in table.items():
            arity = 2 if "{1}" in text else 1
            result = self.program.elementwise(text, self.values[:arity], element)
            self.expect(result, oracle(*self.arrays[:arity]), **tolerance)


def pairs(element, rng):
    """Two arrays that hold every pair of special values, and then ordinary ones."""
    special = special_values(element)
    columns = [np.repeat(special, len(special)), np.tile(special, len(special))]
    if element in FLOATS:
        edges = cast(np.concatenate([EDGES, -EDGES]), element)
        columns = [np.concatenate([column, edges]) for column in columns]
    return [np.concatenate([column, ordinary_values(element, 134, rng)]) for column in columns]


def add_common_cases(operands, rng):
    operands.expect_each(oracles.COMPARISONS, "i1")
    mask = ordinary_values("i1", len(operands.arrays[0]), rng)
    condition = operands.program.argument(mask, "shard(0), replicate")
    chosen = operands.program.elementwise("select {0}, {1}, {2}", [condition, *operands.values])
    operands.expect(chosen, np.where(mask, *operands.arrays))


def float_program(element, rng):
    program = Program((2, 1))
    x, y = pairs(element, rng)
    operands = Operands(program, element, x, y)
    add_common_cases(operands, rng)
    operands.expect_each(oracles.EXACT_FLOAT_OPS)
    # Any tolerance makes the zeros equal, and this one allows nothing else.
    operands.expect_each(oracles.FLOAT_EXTREMA, rtol=1e-30)
    operands.expect_each(oracles.APPROXIMATE_FLOAT_OPS, rtol=RTOL[element], atol=ATOL[element])
    # gelu(-inf) is 0 as a limit and NaN as a product. Left of zero, 1 + erf cancels.
    cancellation = ATOL[element] + RTOL["f64" if element == "f64" else "f32"]
    Operands(program, element, x[x != -np.inf]).expect_each(
        oracles.GELUS, rtol=RTOL[element], atol=cancellation
    )
    return program


@pytest.mark.parametrize("element", FLOATS)
def test_floats(element, target, rng):
    float_program(element, rng).check(*target)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")
@pytest.mark.parametrize("element", ["f16", "f32"])
def test_floats_with_no_fma_and_no_f16_instructions(element, rng):
    float_program(element, rng).check("--cpu", "x86-64")


@pytest.mark.parametrize("elements", [INTEGERS[:4], INTEGERS[4:]], ids=["signed", "unsigned"])
def test_integers(elements, target, rng):
    program = Program((2, 1))
    for element in elements:
        x, y = pairs(element, rng)
        operands = Operands(program, element, x, y)
        add_common_cases(operands, rng)
        operands.expect_each(oracles.INTEGER_OPS)
        # The length is odd, so one shard is padded, and its padding must not count as a zero.
        x, y = x[y != 0], y[y != 0]
        odd = slice(1 - len(x) % 2, None)
        Operands(program, element, x[odd], y[odd]).expect_each(oracles.CHECKED_DIVISIONS)
    program.check(*target)


def test_booleans(target, rng):
    program = Program((2, 1))
    operands = Operands(program, "i1", *pairs("i1", rng))
    add_common_cases(operands, rng)
    operands.expect_each(oracles.BOOLEAN_OPS)
    program.check(*target)


@pytest.mark.parametrize(
    "sources", [FLOATS, ["i1", "i8", "i64", "ui8", "ui32", "ui64"]], ids="-".join
)
def test_casts(sources, target, rng):
    program = Program((2, 1))
    for source in sources:
        parts = [special_values(source), ordinary_values(source, 30, rng)]
        if source in FLOATS:
            limits = 2.0 ** np.array([7, 8, 15, 16, 31, 32, 63, 64])
            parts.append(cast(np.concatenate([limits, limits - 1, -limits, -limits - 1]), source))
        operands = Operands(program, source, np.concatenate(parts))
        for element in ["i1", *INTEGERS, *FLOATS]:
            if element != source:
                operands.expect(program.cast(operands.values[0], element), operands.arrays[0])
    program.check(*target)


def test_fused_ops_on_lengths_that_fill_no_vector(target, rng):
    program = Program((1, 1))
    for length in (1, 7, 67):
        for dtype in (np.float32, np.float64):
            x, y = rng.standard_normal((2, length)).astype(dtype)
            a, b = program.argument(x), program.argument(y)
            factors = [program.elementwise("tanh {0}", [a]), program.elementwise("exp {0}", [b])]
            product = program.elementwise("mul {0}, {1}", factors)
            program.expect(product, np.tanh(x) * np.exp(y), rtol=2 * RTOL[product.element])
        for element in ("i1", "i8", "i64", "f16"):
            x, y = (ordinary_values(element, length, rng) for _ in range(2))
            program.case("add {0}, {1}", [x, y], x + y)
    program.check(*target)


def test_operands_broadcast(target, rng):
    program = Program()
    for shapes in [((5, 7), (7,)), ((5, 1), (1, 7)), ((), (4, 3)), ((2, 1, 67), (3, 1)), ((), ())]:
        x, y = (rng.standard_normal(shape, np.float32) for shape in shapes)
        program.case("sub {0}, {1}", [x, y], x - y)
        program.case("compare lt {0}, {1}", [x, y], x < y)
        program.case("select {0}, {1}, {2}", [x > 0, x, y], np.where(x > 0, x, y))
    program.check(*target)


def test_every_op_has_an_oracle():
    definitions = (ROOT / "include/vmesh/Dialect/VMesh/IR/ElementwiseOps.td").read_text()
    defined = set(re.findall(r'^def \w+\s*: \w+<"(\w+)"', definitions, re.MULTILINE))
    tables = [
        oracles.COMPARISONS,
        oracles.INTEGER_OPS,
        oracles.EXACT_FLOAT_OPS,
        oracles.APPROXIMATE_FLOAT_OPS,
        oracles.GELUS,
    ]
    tested_by_name = {"select", "cast", "fold_in", "random_bits"}
    assert defined == tested_by_name | {text.split()[0] for table in tables for text in table}
