"""The ops of linalg, against NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from upstream import BATCH, Upstream


def test_named_linalg_ops(target, draw):
    program = Upstream()
    two = "ins(%a, %b : $A, $B) outs(%c : $C) -> $R"
    strided = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}"
    image = draw(2, 8, 7, 3)

    def patches(a):
        return sliding_window_view(a, (3, 3), (1, 2))[:, ::2, :, :, :, ::2]

    for body, batches, oracle in [
        (f"linalg.matmul {two}", [draw(5, 7), draw(7, 9), draw(5, 9)], lambda a, b, c: a @ b + c),
        (f"linalg.matmul {two}", [draw(5, 1), draw(1, 9), draw(5, 9)], lambda a, b, c: a @ b + c),
        (
            f"linalg.batch_matmul {two}",
            [draw(2, 3, 7, dtype=np.int8), draw(2, 7, 4, dtype=np.int8), draw(2, 3, 4, dtype="i4")],
            lambda a, b, c: a.astype(np.int32) @ b + c,
        ),
        (f"linalg.dot {two}", [draw(7), draw(7), draw()], lambda a, b, c: a @ b + c),
        (
            """%zero = arith.constant 0.0 : f32
            %empty = tensor.empty() : $R
            %zeros = linalg.fill ins(%zero : f32) outs(%empty : $R) -> $R
            %r = linalg.matvec ins(%a, %b : $A, $B) outs(%zeros : $R) -> $R""",
            [draw(5, 7), draw(7)],
            np.matmul,
        ),
        (
            f"linalg.conv_2d_nhwc_hwcf {strided} {two}",
            [image, draw(3, 2, 3, 4), draw(2, 3, 5, 4)],
            lambda a, b, c: np.einsum("nhwcij,ijcf->nhwf", patches(a), b) + c,
        ),
        (
            f"linalg.depthwise_conv_2d_nhwc_hwc {strided} {two}",
            [image, draw(3, 2, 3), draw(2, 3, 5, 3)],
            lambda a, b, c: np.einsum("nhwcij,ijc->nhwc", patches(a), b) + c,
        ),
        (
            f"linalg.pooling_nhwc_max {strided} {two}",
            [image, draw(3, 2), draw(2, 3, 5, 3)],
            lambda a, b, c: np.maximum(patches(a).max((4, 5)), c),
        ),
        (
            "linalg.transpose ins(%a : $A) outs(%b : $B) permutation = [1, 2, 0]",
            [draw(2, 3, 4), draw(3, 4, 2)],
            lambda a, b: a.transpose(1, 2, 0),
        ),
        (
            "linalg.broadcast ins(%a : $A) outs(%b : $B) dimensions = [1]",
            [draw(5), draw(5, 4)],
            lambda a, b: np.broadcast_to(a[:, None], b.shape),
        ),
        (
            "linalg.map { arith.subf } ins(%a, %b : $A, $B) outs(%a : $A)",
            [draw(5, 4), draw(5, 4)],
            np.subtract,
        ),
        (
            "linalg.softmax dimension(0) ins(%a : $A) outs(%a : $A) -> $R",
            [draw(5, 4)],
            lambda a: np.exp(a) / np.exp(a).sum(0),
        ),
    ]:
        program.function(body, batches, oracle, rtol=1e-5)
    program.check(*target)


def test_linalg_reductions(target, draw, rng):
    program = Upstream()
    holes = np.where(rng.random((BATCH, 7, 3)) < 0.6, np.nan, draw(7, 3)).astype(np.float32)
    integers, flags = draw(7, 3, dtype=np.int16), rng.random((BATCH, 7, 3)) < 0.6
    for name, x, ufunc, view in [
        ("addf", draw(7, 3), np.add, np.float32),
        ("mulf", draw(7, 3), np.multiply, np.float32),
        ("minimumf", holes, np.minimum, np.float32),
        ("maxnumf", holes, np.fmax, np.float32),
        ("maxsi", integers, np.maximum, np.int16),
        ("maxui", integers, np.maximum, np.uint16),
        ("andi", integers, np.bitwise_and, np.int16),
        ("ori", integers, np.bitwise_or, np.int16),
        ("xori", integers, np.bitwise_xor, np.int16),
        ("andi", flags, np.logical_and, np.bool_),
        ("ori", flags, np.logical_or, np.bool_),
        ("addi", flags, np.logical_xor, np.bool_),
    ]:
        program.function(
            f"linalg.reduce {{ arith.{name} }} ins(%a : $A) outs(%b : $B) dimensions = [1]",
            [x[:, :, 1:], x[:, :, 0]],
            lambda a, b, f=ufunc, view=view: f.reduce(np.c_[a, b].view(view), 1, view).view(
                a.dtype
            ),
            atol=1e-9,
        )
    program.check(*target)


def generic(loops, maps, body, elements=None):
    """A linalg.generic on the function's arguments, the last of which is its output.

    `body` makes %e from %x, %y and so on. A loop that the output lacks is a reduction.
    """
    names = "abcd"[: len(maps)]
    elements = elements or ["f32"] * len(maps)
    inputs = names[:-1]
    kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({results})>" for results in maps)
    scalars = ", ".join(f"%{name}: {t}" for name, t in zip("xyzw", elements, strict=False))
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins({", ".join(f"%{n}" for n in inputs)} : {", ".join(f"${n.upper()}" for n in inputs)})
        outs(%{names[-1]} : $R) {{
      ^bb0({scalars}):
        {body}
        linalg.yield %e : {elements[-1]}
    }} -> $R"""


def test_linalg_generic(target, draw, rng):
    program = Upstream()
    add = "%e = arith.addf %x, %y : f32"
    multiply_add = "%p = arith.mulf %x, %y : f32\n%e = arith.addf %p, %z : f32"
    for body, batches, oracle in [
        (generic("ij", ["j, i", "i, j"], add), [draw(4, 7), draw(7, 4)], lambda a, b: a.T + b),
        (generic("ij", ["i, 2", "j, i"], add), [draw(7, 3), draw(4, 7)], lambda a, b: a[:, 2] + b),
        (generic("i", ["i, i", "i"], add), [draw(7, 7), draw(7)], lambda a, b: np.diag(a) + b),
        (generic("i", ["6 - i", "i"], add), [draw(7), draw(7)], lambda a, b: a[::-1] + b),
        (
            generic("i", ["i floordiv 3, i mod 3", "i"], add),
            [draw(4, 3), draw(12)],
            lambda a, b: a.ravel() + b,
        ),
        (
            generic("ij", ["i, j", "i, 0"], add),
            [draw(7, 4), draw(7, 1)],
            lambda a, b: a.sum(1, keepdims=True) + b,
        ),
        (
            generic("ijkl", ["k, i, j", "j, l", "i"], multiply_add),
            [draw(2, 7, 4), draw(4, 3), draw(7)],
            lambda a, b, c: np.einsum("kij,jl->i", a, b) + c,
        ),
        (
            # Nothing that is summed varies along j.
            generic("ij", ["i", "j", "i"], "%e = arith.addf %z, %x : f32"),
            [draw(7), draw(3), draw(7)],
            lambda a, b, c: 3 * a + c,
        ),
        (
            generic(
                "ij",
                ["i, j", "i, j"],
                """%i = linalg.index 0 : index
                %j = linalg.index 1 : index
                %below = arith.cmpi uge, %i, %j : index
                %e = arith.select %below, %x, %y : f32""",
            ),
            [draw(7, 5), draw(7, 5)],
            lambda a, b: np.where(np.tri(7, 5), a, b),
        ),
        (
            generic(
                "ij",
                ["i", "0, j", "i, j"],
                """%row = arith.index_cast %x : i64 to index
                %j = linalg.index 1 : index
                %e = tensor.extract %b[%row, %j] : $B""",
                ["i64", "f32", "f32"],
            ),
            [rng.integers(0, 9, (BATCH, 7)), draw(9, 4), draw(7, 4)],
            lambda a, b, c: b[a],
        ),
    ]:
        program.function(body, batches, oracle, atol=1e-9)
    program.check(*target)
