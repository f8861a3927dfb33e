"""The ops of tensor, against NumPy."""

import numpy as np

from upstream import Upstream, index


def replaced(whole, where, part):
    whole = whole.copy()
    whole[where] = part
    return whole


def test_tensor_shapes(target, draw):
    program = Upstream()
    x, y, fill = draw(6, 7), draw(6, 2), draw()
    padding = (
        "tensor.pad %a low[1, 0] high[2, 3] { ^bb0(%i: index, %j: index): tensor.yield %v : f32 }"
    )
    for body, batches, oracle in [
        ("tensor.collapse_shape %a [[0, 1]] : $A into $R", [x], np.ravel),
        (
            "tensor.expand_shape %a [[0, 1], [2]] output_shape [2, 3, 7] : $A into $R",
            [x],
            lambda a: a.reshape(2, 3, 7),
        ),
        (
            """%shape = arith.constant dense<[7, 6]> : tensor<2xindex>
            %r = tensor.reshape %a(%shape) : ($A, tensor<2xindex>) -> $R""",
            [x],
            lambda a: a.reshape(7, 6),
        ),
        ("tensor.concat dim(1) %a, %b : ($A, $B) -> $R", [x, y], lambda *ab: np.hstack(ab)),
        (
            f"%v = arith.constant -1.5 : f32\n%r = {padding} : $A to $R",
            [x],
            lambda a: np.pad(a, [(1, 2), (0, 3)], constant_values=-1.5),
        ),
        (
            f"%v = tensor.extract %b[] : $B\n%r = {padding} : $A to $R",
            [x, fill],
            lambda a, b: np.pad(a, [(1, 2), (0, 3)], constant_values=b),
        ),
        (
            "%v = tensor.extract %a[] : $A\n%r = tensor.splat %v : $R",
            [fill],
            lambda a: np.full((3, 4), a),
        ),
        (
            index("i", "b")
            + """%zero = arith.constant 0 : index
            %rows = tensor.dim %a, %zero : $A
            %size = tensor.dim %a, %i : $A
            %all = tensor.from_elements %rows, %size, %i, %zero : tensor<2x2xindex>
            %r = arith.index_cast %all : tensor<2x2xindex> to $R""",
            [x, np.array([1, 0, 0, 1, 1])],
            lambda a, i: np.array([[6, a.shape[i]], [i, 0]]),
        ),
    ]:
        program.function(body, batches, oracle)
    program.check(*target)


def test_tensor_elements_and_slices(target, draw):
    program = Upstream()
    x, part, row, at = draw(6, 7), draw(2, 3), draw(7), np.array([3, 0, 2, 1, 3])
    i = index("i", "b")
    for body, oracle in [
        (
            "%v = tensor.extract %a[%i, %i] : $A\n%r = tensor.from_elements %v : $R",
            lambda a, i: a[i, i],
        ),
        (
            "%v = arith.constant 9.0 : f32\n%r = tensor.insert %v into %a[%i, %i] : $A",
            lambda a, i: replaced(a, (i, i), 9),
        ),
    ]:
        program.function(i + body, [x, at], oracle)
    for subscripts, where, source in [
        ("[3, 2] [2, 3] [1, 1]", lambda i: np.s_[3:5, 2:5], part),
        ("[1, 0] [2, 3] [4, 3]", lambda i: np.s_[1::4, ::3], part),
        ("[4, 0] [1, 7] [1, 1]", lambda i: np.s_[4], row),
        ("[%i, 0] [1, 7] [1, 1]", lambda i: np.s_[i], row),
        ("[%i, %i] [2, 3] [2, 1]", lambda i: np.s_[i : i + 3 : 2, i : i + 3], part),
    ]:
        program.function(
            f"{i}%r = tensor.extract_slice %a{subscripts} : $A to $R",
            [x, at],
            lambda a, i, where=where: a[where(i)],
        )
        program.function(
            f"{i}%r = tensor.insert_slice %c into %a{subscripts} : $C into $A",
            [x, at, source],
            lambda a, i, c, where=where: replaced(a, where(i), c),
        )
    program.check(*target)
