"""Every way in which kernels are mapped to a GPU's threads, run by the emulator or a real GPU.

The shapes are chosen to reach each mapping; test/Codegen/GPU checks that such shapes do.
"""

import numpy as np
import pytest

from cuda_tools import EMULATED, GPU, assemble
from programs import Program, element_of
from vmesh import _tools

pytestmark = pytest.mark.usefixtures("cuda")


class OneGpu(Program):
    def __init__(self):
        super().__init__(mesh=(1, 1))

    def any_placements(self, ndim):
        return "replicate, replicate"

    def pair(self, text, array, wants, rtol=0.0, atol=0.0):
        """Expects `wants` of an op with two results."""
        operand = self.argument(array)
        results = [self._value(w.shape, element_of(w), source=text) for w in wants]
        self.lines.append(
            f"{results[0].name}, {results[1].name} = vmesh.{text.format(operand.name)}"
            f" : ({operand.type}) -> ({results[0].type}, {results[1].type})"
        )
        for result, want in zip(results, wants, strict=True):
            self.expect(result, want, rtol, atol, label=f"{text} of {operand.type}")

    def verify(self, *flags):
        self.check(*GPU, *flags)
        assemble(self.text(), "architectures=sm_90")


def floats(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def whole(rng, *shape, dtype=np.float32):
    """Small integers, whose sums are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


def softmax(x, dim=-1):
    exp = np.exp(x.astype("f8") - x.max(dim, keepdims=True))
    return (exp / exp.sum(dim, keepdims=True)).astype(x.dtype)


def test_elements(rng):
    program = OneGpu()
    for dtype, size in [("f4", 4099), ("f2", 1031), ("i1", 2063), ("f8", 1025), ("f4", 6)]:
        x, y = whole(rng, size, dtype=dtype), whole(rng, size, dtype=dtype)
        program.case("add {0}, {1}", [x, y], x + y)
    for shape, other in [((5, 128), (5, 1)), ((3, 192), (3, 1)), ((7, 6), (6,)), ((4, 33), (33,))]:
        x, y = floats(rng, *shape), floats(rng, *other)
        program.case("mul {0}, {1}", [x, y], x * y)
    for shape, dims in [((40, 24), [1, 0]), ((3, 13, 21), [0, 2, 1]), ((9, 2, 16), [2, 1, 0])]:
        x = floats(rng, *shape)
        program.case(f"transpose {{0}} dims = {dims}", [x], x.transpose(dims))
    table, ids = floats(rng, 11, 256), rng.integers(0, 11, (3, 7))
    program.case("embedding {0}, {1}", [table, ids], table[ids])
    # The pieces start at positions that allow vectors of four, two and one.
    pieces = [floats(rng, 3, size) for size in (6, 8, 1, 4, 5)]
    program.case("concat {0}, {1}, {2}, {3}, {4} dim = 1", pieces, np.concatenate(pieces, 1))
    program.verify()


def test_reductions(rng):
    program = OneGpu()
    for shape, dims in [
        ((70, 4), [1]),  # A thread for each row,
        ((7, 12), [1]),  # a part of a warp,
        ((9, 301), [1]),  # several warps,
        ((2, 20000), [1]),  # a block that loops,
        ((2, 70001), [1]),  # and several blocks.
        ((100000,), [0]),
        ((40, 24), [0]),  # A thread for each few columns,
        ((700, 12), [0]),  # and for a part of them.
        ((9000, 3), [0]),
        ((3, 300, 5), [1]),
        ((6, 5, 48), [0, 2]),
    ]:
        x = whole(rng, *shape)
        program.case(f"reduce sum {{0}} dims = {dims}", [x], x.sum(tuple(dims)))
    for dtype in ("i1", "u2", "i8", "f8"):
        x = (rng.standard_normal((3, 700)) * 40 + 50).clip(0, 127).astype(dtype)
        program.case("reduce max {0} dims = [1]", [x], x.max(1))
    flags = rng.random((3, 40000)) < np.array([[0], [1e-4], [1]])
    program.case("reduce max {0} dims = [1]", [flags], flags.any(1))
    x = floats(rng, 5, 900)
    x[1, 777] = np.nan
    program.case("reduce min {0} dims = [1]", [x], x.min(1))
    program.case("argmax {0} dim = 1", [x], x.argmax(1))

    x = whole(rng, 3, 50, 60)
    inner = program.op("reduce sum {0} dims = [2]", [program.argument(x)], (3, 50))
    program.expect(program.op("reduce max {0} dims = [1]", [inner], (3,)), x.sum(2).max(1))
    program.verify()


def test_rows(rng):
    program = OneGpu()
    for shape in [(37, 4), (5, 10), (3, 100), (3, 1001), (1, 2048), (2, 12000), (1, 40000)]:
        x = floats(rng, *shape)
        program.case("softmax {0} dim = 1", [x], softmax(x), rtol=1e-5)
    x = floats(rng, 50, 12)
    program.case("softmax {0} dim = 0", [x], softmax(x, 0), rtol=1e-5)
    x = floats(rng, 3, 520, dtype="f2")
    program.case("softmax {0} dim = 1", [x], softmax(x), rtol=2e-3, atol=1e-7)

    x, weight, bias = floats(rng, 3, 4, 96), floats(rng, 4, 96), floats(rng, 4, 96)
    normal = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    program.case("layer_norm {0}, {1}, {2}", [x, weight, bias], normal * weight + bias, 1e-4, 1e-5)
    for shape in [(9, 6), (5, 777), (2, 32768)]:
        x = floats(rng, *shape) + 100
        wants = [x.var(1, "f8", ddof=1).astype("f4"), x.mean(1, "f8").astype("f4")]
        program.pair("var_mean {0} dims = [1] correction = 1", x, wants, rtol=1e-5)
    program.verify()


@pytest.mark.parametrize("size", [4000, 7, 5])
def test_variance_across_ranks_does_not_cancel(rng, size):
    program = Program(mesh=(1, 4))
    x = floats(rng, 5, size) + np.array([[0], [1e4], [0], [0], [0]], "f4")
    x[2], x[3, 1], x[4] = 0.1, np.inf, np.arange(size)
    operand = program.argument(x, "replicate, shard(1)")
    variance = program._value((5,), "f32", source="var_mean")
    program.lines.append(
        f"{variance.name}, %mean = vmesh.var_mean {operand.name} dims = [1] correction = 0"
        f" : ({operand.type}) -> ({variance.type}, {variance.type})"
    )
    with np.errstate(invalid="ignore"):
        program.expect(variance, x.var(1, "f8").astype("f4"), rtol=1e-5, atol=1e-12)
    program.check(*GPU)


def test_scans(rng):
    program = OneGpu()
    for shape, dim in [
        ((70, 12), 1),
        ((5, 20), 1),
        ((3, 333), 1),
        ((2, 5000), 1),
        ((1, 40004), 1),
        ((9, 40), 0),
        ((2, 9000, 3), 1),
    ]:
        x = whole(rng, *shape)
        program.case(f"scan sum {{0}} dim = {dim}", [x], x.cumsum(dim), atol=1e-30)
    x = rng.integers(0, 2**16, (2, 4500)).astype("u2")
    program.case("scan min {0} dim = 1", [x], np.minimum.accumulate(x, 1))
    x = rng.integers(-(2**62), 2**62, (3, 100))
    program.case("scan sum {0} dim = 1", [x], x.cumsum(1))
    flags = rng.random((2, 5000)) < 1e-3
    program.case("scan sum {0} dim = 1", [flags], np.logical_or.accumulate(flags, 1))
    program.verify()


def test_sorts(rng):
    program = OneGpu()
    for shape, dim, dtype, kept, descending in [
        ((70, 5), 1, "f4", None, False),
        ((3, 1), 1, "i4", None, False),
        ((100, 3), 0, "f2", None, True),
        ((2, 4500), 1, "f8", None, True),
        ((6200, 1), 0, "i1", 7, True),
        ((1, 4100), 1, "u8", 2500, False),
        ((33000, 2), 0, "f4", 9000, True),
    ]:
        x = rng.integers(0, 50, shape).astype(dtype)
        if x.dtype.kind != "u":
            x -= 25
        if x.dtype.kind == "f":
            x.flat[::2] *= rng.standard_normal(x.flat[::2].shape)
            x.flat[:12:3] = [np.nan, -0.0, -np.inf, -np.nan]
        ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
        order = np.argsort(-ranks if descending else ranks, dim, kind="stable")
        order = order.take(range(kept or shape[dim]), dim)
        text = f"sort {{0}} dim = {dim}" + " descending" * descending
        if kept:
            text = f"top_k {{0}} dim = {dim} k = {kept}" + " smallest" * (not descending)
        program.pair(text, x, [np.take_along_axis(x, order, dim), order])
    program.verify()


ROWS = "table_dims = [none, 1] index_dims = [0]"


def widened(table):
    return table.astype("f4" if table.dtype == "f2" else table.dtype)


def scattered(table, where, updates, ufunc=np.add):
    """NumPy applies the updates one by one, so this has the bits that the loop gives."""
    out = widened(table)
    ufunc.at(out, where, updates)
    return out.astype(table.dtype)


def test_scatters_keep_the_order_of_the_loop(rng):
    program = OneGpu()
    for count, width, dtype in [(9, 8, "f4"), (2100, 4, "f4"), (60, 7, "f2"), (60, 5, "i4")]:
        table, ids = floats(rng, 13, width, dtype=dtype), rng.integers(0, 13, count)
        updates = (floats(rng, count, width) * 9).astype(dtype)
        want = scattered(table, ids, updates)
        program.case(f"scatter sum {{0}} into {{1}}[{{2}}] {ROWS}", [updates, table, ids], want)

    table, updates, ids = floats(rng, 30, 8), floats(rng, 50, 8), rng.integers(-3, 33, 50)
    last_wins = table.copy()
    for row, update in zip(ids, updates, strict=True):
        if 0 <= row < 30:
            last_wins[row] = update
    text = f"scatter {{0}} into {{1}}[{{2}}] {ROWS} {{{{unchecked}}}}"
    program.case(text, [updates, table, ids], last_wins)

    values, columns = floats(rng, 30, 40), rng.integers(0, 8, (30, 40))
    program.case(
        "scatter max {0} into {1}[{2}] table_dims = [0, none] index_dims = [0, 1]",
        [values, table, columns],
        scattered(table, (np.arange(30)[:, None], columns), values, np.maximum),
    )
    program.verify()


@pytest.mark.parametrize(
    ("width", "dtype", "combiner"),
    [(32, "f4", "sum"), (33, "f2", "sum"), (34, "f8", "max"), (40, "f4", "")],
)
def test_a_scatter_that_also_fills_its_table(rng, width, dtype, combiner):
    program = OneGpu()
    table, updates = (floats(rng, 3, rows, width, dtype=dtype) for rows in (700, 300))
    ids = rng.integers(-20, 720, (3, 300)) // 3 * 3
    combine = {"sum": np.add, "max": np.maximum, "": lambda old, new: new}[combiner]
    want = widened(table)
    for example, n in zip(*np.nonzero((ids >= 0) & (ids < 700)), strict=True):
        row = example, ids[example, n]
        want[row] = combine(want[row], updates[example, n])
    want = want.astype(dtype)
    dims = "table_dims = [0, none, 2] index_dims = [0, 1] {{unchecked}}"
    program.case(f"scatter {combiner} {{0}} into {{1}}[{{2}}] {dims}", [updates, table, ids], want)
    assert "fill_scatter" in _tools.opt(program.text(), "--vmesh-to-cuda=format=bitcode")
    program.verify()


def test_scatter_with_atomics(rng):
    program = OneGpu()
    table, updates, ids = whole(rng, 13, 8), whole(rng, 90, 8), rng.integers(0, 13, 90)
    want = scattered(table, ids, updates)
    text = f"scatter sum {{0}} into {{1}}[{{2}}] {ROWS}"
    program.case(text, [updates, table, ids], want, atol=1e-30)
    lowered = _tools.opt(program.text(), "--vmesh-to-cuda=atomic-scatter format=bitcode")
    assert "atomicrmw fadd" in lowered
    program.check(*EMULATED, text=lowered)


def test_contractions(rng):
    program = OneGpu()
    sizes = {"a": 2, "b": 3, "i": 12, "j": 20, "k": 24, "l": 5}
    for equation, dtype in [
        ("ik,kj->ij", "f4"),
        ("ki,jk->ij", "f8"),
        ("bik,kj->bij", "f2"),
        ("bik,bjk->bji", "f4"),
        ("aibk,ajbk->abij", "f4"),  # These need a copy.
        ("ikl,lkj->ij", "f2"),
        ("ikb,kjb->bij", "f4"),
    ]:
        operands = equation.split("->")[0].split(",")
        x, y = (whole(rng, *(sizes[c] for c in letters), dtype=dtype) for letters in operands)
        want = np.einsum(equation, x, y)
        program.case(f'contract "{equation}" {{0}}, {{1}}', [x, y], want, atol=1e-30)
    program.verify()


def test_the_first_failed_check_is_reported(rng):
    program = OneGpu()
    table, ids = floats(rng, 11, 4), rng.integers(0, 11, 3000)
    ids[[5, 2900]] = 12, 40
    for indices in (ids, np.array([99])):
        program.case("embedding {0}, {1}", [table, indices], table[indices % 11])
    with pytest.raises(_tools.ToolError, match=r"p.mlir:3:\d+: error: .* index 40 is out of range"):
        program.check(*EMULATED)


@pytest.mark.parametrize(
    "passes",
    [
        ["--vmesh-to-spmd", "--vmesh-to-kernels"],
        ["--vmesh-to-spmd", "--vmesh-to-kernels", "--vmesh-plan-memory"],
        ["--vmesh-to-spmd", "--vmesh-to-kernels=gpu", "--vmesh-map-to-gpu"],
        ["--vmesh-to-cuda=architectures=sm_80"],
    ],
    ids=lambda passes: passes[-1],
)
def test_a_module_runs_from_any_stage(rng, passes):
    program = Program(mesh=(1, 2))
    table, ids = whole(rng, 11, 600), rng.integers(0, 11, 600)
    rows = program.op("embedding {0}, {1}", [program.argument(a) for a in (table, ids)], (600, 600))
    program.expect(program.op("reduce max {0} dims = [0]", [rows], (600,)), table[ids].max(0))
    program.check(*EMULATED, text=_tools.opt(program.text(), *passes))
