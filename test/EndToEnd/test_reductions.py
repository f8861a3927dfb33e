"""reduce, contract and matmul against NumPy."""

import numpy as np
import pytest

from host import has_avx2
from programs import Program

COMBINERS = {"sum": np.sum, "avg": np.mean, "max": np.max, "min": np.min, "prod": np.prod}
# One rank keeps the kernels whole, and six give uneven and empty shards.
RUNS = pytest.mark.parametrize(
    ("mesh", "name"), [((1, 1), "cpu"), ((2, 3), "cpu"), ((2, 3), "reference")], ids=str
)


def reduce_case(program, combiner, x, dims, **tolerance):
    wide = x.astype("f8") if x.dtype.kind == "f" else x
    want = np.asarray(COMBINERS[combiner](wide, axis=tuple(dims))).astype(x.dtype)
    program.case(f"reduce {combiner} {{0}} dims = {dims}", [x], want, **tolerance)


@RUNS
def test_reduce(mesh, name, rng):
    program = Program(mesh)
    for combiner in COMBINERS:
        # Values of one sign show padding that is taken for a zero.
        x = rng.uniform(0.9, 1.1, (4, 7, 67)).astype(np.float32) * (-1 if combiner == "max" else 1)
        for dims in ([0], [2], [0, 2], [0, 1, 2]):
            reduce_case(program, combiner, x, dims, rtol=1e-4)
        special = rng.standard_normal((5, 67))
        special[0, 66], special[1, 0], special[2, 30], special[3, 9] = (
            np.nan,
            np.nan,
            np.inf,
            -np.inf,
        )
        reduce_case(program, combiner, special, [1], rtol=1e-12)
        if combiner != "avg":
            reduce_case(program, combiner, rng.integers(-128, 128, (7, 5), np.int8) | 1, [1])
            reduce_case(program, combiner, rng.integers(0, 2**64, (7, 67), np.uint64) | 1, [0])
            reduce_case(program, combiner, rng.random((67, 2)) < 0.5, [1])
    # A sum kept in f16 would stop at 2048.
    reduce_case(program, "sum", np.ones((3, 5000), np.float16), [1])
    reduce_case(program, "sum", rng.standard_normal((3, 1), np.float32), [1])
    for combiner, identity in {"sum": 0, "prod": 1, "max": -(2**31), "min": 2**31 - 1}.items():
        want = np.full(3, identity, np.int32)
        program.case(f"reduce {combiner} {{0}} dims = [1]", [np.zeros((3, 0), np.int32)], want)
    program.check("--target", name)


def product_case(program, text, oracle, shapes, dtype, rng):
    if np.issubdtype(dtype, np.integer):
        x, y = (rng.integers(-100, 100, shape, dtype) for shape in shapes)
        program.case(text, [x, y], oracle(x, y))
        return
    x, y = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
    want = np.asarray(oracle(x.astype("f8"), y.astype("f8"))).astype(dtype)
    # f16 is summed in f32, so only its last rounding may be off.
    rtol, atol = {np.float16: (1e-3, 2e-4), np.float32: (1e-5, 2e-4), np.float64: (0, 1e-11)}[dtype]
    program.case(text, [x, y], want, rtol, atol)


@RUNS
def test_contract(mesh, name, rng):
    program = Program(mesh)
    sizes = {"b": 3, "h": 2, "i": 13, "j": 67, "k": 7, "l": 5}
    for equation in [
        "ik,kj->ij",
        "ki,jk->ji",
        "bik,kj->bij",
        "bik,bkj->ibj",
        "bhik,bhjk->bhij",
        "ikl,lkj->ij",
        "i,j->ij",
        "j,j->",
        "ij,ij->i",
        "ij,ij->ji",
    ]:
        shapes = [[sizes[letter] for letter in term] for term in equation.split("->")[0].split(",")]

        def einsum(x, y, equation=equation):
            return np.einsum(equation, x, y)

        product_case(
            program, f'contract "{equation}" {{0}}, {{1}}', einsum, shapes, np.float32, rng
        )
    program.check("--target", name)


def matmul_program(mesh, rng):
    program = Program(mesh)
    for shapes, dtype in [
        (((1, 1), (1, 1)), np.float32),
        (((7,), (7,)), np.float32),
        (((67,), (67, 7)), np.float32),
        (((7, 67), (67,)), np.float32),
        (((2, 1, 5, 7), (3, 7, 4)), np.float32),
        (((7,), (3, 7, 4)), np.float32),
        # Several register tiles and several blocks of the summed dim, each with a remainder.
        (((31, 1100), (1100, 131)), np.float32),
        # With AVX-512, a tile of three registers.
        (((13, 67), (67, 48)), np.float32),
        (((13, 67), (67, 35)), np.float64),
        (((13, 300), (300, 35)), np.float16),
        (((13, 67), (67, 35)), np.int32),
        (((7, 9), (9, 5)), np.int8),
    ]:
        product_case(program, "matmul {0}, {1}", np.matmul, shapes, dtype, rng)
    return program


@RUNS
def test_matmul(mesh, name, rng):
    matmul_program(mesh, rng).check("--target", name)


@pytest.mark.skipif(not has_avx2(), reason="needs a host with AVX2")
@pytest.mark.parametrize("cpu", ["x86-64", "haswell"])
def test_matmul_with_narrower_vectors(cpu, rng):
    matmul_program((1, 1), rng).check("--cpu", cpu)
