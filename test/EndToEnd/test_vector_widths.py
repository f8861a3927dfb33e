"""The code shaped for another CPU's vectors gives the right values. LLVM fits it to this one."""

import numpy as np
import pytest

from programs import Program
from vmesh import _tools


@pytest.mark.parametrize(("bits", "registers"), [(128, 32), (256, 16), (512, 32)])
def test_loops_and_tiles_with_tails(rng, bits, registers):
    program = Program(mesh=(1, 1))
    for dtype in (np.float32, np.float64):
        # Small whole numbers, so that sums are exact in any order.
        x, w = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(37, 601), (601, 331)])
        program.case("matmul {0}, {1}", [x, w], x @ w)
        program.case('contract "ki,jk->ij" {0}, {1}', [x.T.copy(), w.T.copy()], x @ w)
        program.case("reduce sum {0} dims = [1]", [x], x.sum(1))
        program.case("reduce max {0} dims = [0]", [x], x.max(0))
        program.case("tanh {0}", [x], np.tanh(x), rtol=1e-6)

    flag = f"--vmesh-to-cpu=vector-bits={bits} vector-registers={registers}"
    lowered = _tools.opt(program.text(), flag)
    program.check(text=lowered)
