"""Buffers too large for the caches: results are streamed, and the rows of tables prefetched."""

import numpy as np
import pytest

from host import has_avx2
from programs import Program


@pytest.mark.parametrize("cpu", ["native", "haswell"] if has_avx2() else ["native"])
@pytest.mark.parametrize("width", [1024, 1001], ids=["aligned", "unaligned"])
def test_rows_of_a_large_lookup(rng, width, cpu):
    program = Program(mesh=(1, 1))
    table, ids = rng.standard_normal((7, width), np.float32), rng.integers(7, size=3200)
    program.case("embedding {0}, {1}", [table, ids], table[ids])
    program.check("--cpu", cpu)


@pytest.mark.parametrize("width", [3, 48, 100])
def test_lookups_in_a_large_table(rng, width):
    program = Program(mesh=(1, 1))
    count = 300_000 // width
    table = rng.integers(-4, 5, (count, width)).astype(np.float32)
    ids = rng.integers(count, size=(5, 1100))
    program.case("embedding {0}, {1}", [table, ids], table[ids])
    operands = [program.argument(table), program.argument(ids)]
    rows = program.op("embedding {0}, {1}", operands, (5, 1100, width))
    program.expect(program.op("reduce sum {0} dims = [1]", [rows], (5, width)), table[ids].sum(1))
    program.check()
