"""The ops that rearrange elements, against NumPy."""

import itertools
import math

import numpy as np

from programs import Program


def numbered(*shape, dtype=np.float32):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


def test_reshape(target):
    program = Program()
    for before, after in [
        ((5, 24), (5, 4, 6)),
        ((6, 4, 5), (24, 5)),
        ((7, 5), (35,)),
        ((35,), (5, 7)),
        ((6, 4), (4, 6)),
        ((3, 1, 67), (1, 3, 67, 1)),
        ((1, 1), ()),
        ((), (1, 1)),
    ]:
        # Each copy of the case draws its own placements.
        for dtype in (np.float32, np.int16, np.int64):
            x = numbered(*before, dtype=dtype)
            program.case("reshape {0}", [x], x.reshape(after))
    program.check(*target)


def test_transpose_and_broadcast(target):
    program = Program()
    x = numbered(5, 7, 19)
    for dims in itertools.permutations(range(3)):
        program.case(f"transpose {{0}} dims = {list(dims)}", [x], x.transpose(dims))
    for dtype in (np.uint8, np.float64):
        matrix = numbered(67, 35, dtype=dtype)
        program.case("transpose {0} dims = [1, 0]", [matrix], matrix.T)

    matrix, column = numbered(3, 4), numbered(7, 1)
    for dims, operand, want in [
        ([2, 0], matrix, np.broadcast_to(matrix.T[:, None], (4, 5, 3))),
        ([1, 2], matrix, np.broadcast_to(matrix, (7, 3, 4))),
        ([0, 1], column, np.broadcast_to(column, (7, 67))),
        ([], np.float32(-0.0), np.full((5, 7), -0.0, np.float32)),
    ]:
        program.case(f"broadcast {{0}} dims = {dims}", [operand], want)
    program.check(*target)


def test_dynamic_slice_clamps_its_start(target):
    program = Program()
    x = numbered(9, 67)

    def sliced(start, dim):
        first = min(max(start, 0), x.shape[dim] - 3)
        return x.take(range(first, first + 3), dim)

    starts = [-2, 0, 4, 6, 65, 2**63 - 1]
    for start, dim in itertools.product(starts, (0, 1)):
        text = f"dynamic_slice {{0}}, {{1}} dim = {dim}"
        program.case(text, [x, np.int64(start)], sliced(start, dim))

    each = program.vmap(
        lambda *operands: program.op("dynamic_slice {0}, {1} dim = 0", operands, (3, 67)),
        [program.argument(x), program.argument(starts)],
        [None, 0],
    )
    program.expect(each, np.stack([sliced(start, 0) for start in starts]))
    program.check(*target)
