"""A result too large for the caches is streamed, wherever its rows start."""

import numpy as np
import pytest

from programs import Program


@pytest.mark.parametrize("width", [1024, 1001], ids=["aligned", "unaligned"])
def test_rows_of_a_large_lookup(rng, width):
    program = Program(mesh=(1, 1))
    table, ids = rng.standard_normal((7, width), np.float32), rng.integers(7, size=3200)
    program.case("embedding {0}, {1}", [table, ids], table[ids])
    program.check()
