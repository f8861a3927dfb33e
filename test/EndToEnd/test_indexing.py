"""gather, scatter and batched index_add against NumPy."""

import itertools

import numpy as np

from programs import Program

ROWS = "table_dims = [none, 1] index_dims = [0]"


def floats(rng, *shape):
    """Whole numbers other than zero, whose sums and products are exact in any order."""
    return rng.choice([-4, -3, -2, -1, 1, 2, 3, 5], shape).astype(np.float32)


def test_gather(target, rng):
    program = Program()
    table = rng.standard_normal((9, 67), np.float32)
    for dtype in (np.int64, np.int32, np.uint8):
        ids = rng.integers(0, 9, 7, dtype)
        program.case(f"gather {{0}}[{{1}}] {ROWS}", [table, ids], table[ids])

    rows, columns = rng.integers(0, 9, (5, 7)), rng.integers(0, 67, (5, 7))
    program.case(
        "gather {0}[{1}] table_dims = [0, none] index_dims = [1, 2]",
        [table, columns],
        table[:, columns],
    )
    program.case(
        "gather {0}[{1}, {2}] table_dims = [none, none] index_dims = [1, 0]",
        [table, rows, columns],
        table[rows, columns].T,
    )
    program.case(
        "gather {0}[{1}] table_dims = [0, none] index_dims = [0, 1]",
        [table[:5], columns],
        np.take_along_axis(table[:5], columns, 1),
    )
    program.case(
        "gather {0}[{1}] table_dims = [none, 0] index_dims = []", [table, np.int64(4)], table[4]
    )
    program.case("embedding {0}, {1}", [table > 0, rows], table[rows] > 0)
    program.case("one_hot {0} classes = 9", [rows], np.eye(9, dtype=np.float32)[rows])

    numbers = rng.integers(1, 100, (9, 4))
    wild = np.array([3, -1, 9, 8, 2**40, 0, -(2**63)])
    want = np.stack([numbers[i] if 0 <= i < 9 else np.zeros(4, np.int64) for i in wild])
    program.case(f"gather {{0}}[{{1}}] {ROWS} {{{{unchecked}}}}", [numbers, wild], want)
    program.check(*target)


def scattered(table, where, updates, ufunc=np.add):
    out = table.copy()
    ufunc.at(out, where, updates)
    return out


def test_scatter(target, rng):
    program = Program()
    # More updates than rows, so indices repeat.
    table, updates, ids = floats(rng, 9, 67), floats(rng, 13, 67), rng.integers(0, 9, 13)
    ufuncs = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}
    for (combiner, ufunc), dtype in itertools.product(ufuncs.items(), (np.float32, np.int32)):
        operands = [updates.astype(dtype), table.astype(dtype), ids]
        want = scattered(table, ids, updates, ufunc).astype(dtype)
        program.case(f"scatter {combiner} {{0}} into {{1}}[{{2}}] {ROWS}", operands, want)

    last_wins = table.copy()
    for row, update in zip(ids, updates, strict=True):
        last_wins[row] = update
    # Each copy of the case draws its own placements.
    for _ in range(3):
        program.case(f"scatter {{0}} into {{1}}[{{2}}] {ROWS}", [updates, table, ids], last_wins)

    rows, columns, values = (
        rng.integers(0, 9, (9, 5)),
        rng.integers(0, 4, (9, 5)),
        floats(rng, 9, 5),
    )
    program.case(
        "scatter sum {0} into {1}[{2}, {3}] table_dims = [none, none] index_dims = [0, 1]",
        [values, table, rows, columns],
        scattered(table, (rows, columns), values),
    )
    program.case(
        "scatter sum {0} into {1}[{2}] table_dims = [0, none] index_dims = [0, 1]",
        [values, table, columns],
        scattered(table, (np.arange(9)[:, None], columns), values),
    )
    wild = np.array([3, -1, 9, 8, 2**40, 3, -(2**63)])
    kept = (wild >= 0) & (wild < 9)
    program.case(
        f"scatter sum {{0}} into {{1}}[{{2}}] {ROWS} {{{{unchecked}}}}",
        [updates[:7], table, wild],
        scattered(table, wild[kept], updates[:7][kept]),
    )
    program.check(*target)


def index_add_program(dim, batch_placements, rng):
    """One index_add for each choice of which of its three operands are batched."""
    program, batch = Program(), 5

    def body(x, index, source):
        text = f"index_add {{0}}, {{1}}, {{2}} dim = {dim} alpha = 2.0"
        return program.op(text, [x, index, source], x.shape)

    for in_dims in itertools.product((0, None), repeat=3):
        if in_dims == (None, None, None):
            continue
        x, index = floats(rng, batch, 7, 7), rng.integers(0, 7, (batch, 12))
        source = floats(rng, batch, *((12, 7) if dim == 0 else (7, 12)))
        operands = []
        for array, in_dim in zip((x, index, source), in_dims, strict=True):
            if in_dim is None:
                array[:] = array[0]
                placements = batch_placements and "replicate, replicate"
                operands.append(program.argument(array[0], placements))
            else:
                operands.append(program.argument(array, batch_placements))
        want = [
            scattered(x[i], (slice(None),) * dim + (index[i],), 2 * source[i]) for i in range(batch)
        ]
        program.expect(program.vmap(body, operands, in_dims), np.stack(want))
    return program


def test_batched_index_add_in_any_placement(target, rng):
    index_add_program(1, None, rng).check(*target)


def test_index_add_on_a_sharded_batch_neither_communicates_nor_loops(rng):
    run = index_add_program(0, "shard(0), shard(0)", rng).check("--explain", "--fallback", "error")
    assert "Collectives: none" in run.stdout.splitlines()
