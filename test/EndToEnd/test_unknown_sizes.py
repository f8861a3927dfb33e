"""Programs with `?` dims, each run on several shapes."""

import re

import numpy as np
import pytest

from programs import example
from vmesh import _tools

OWN_OPS = """
vmesh.mesh @mesh <dp = 2, tp = 2>
!x = !vmesh.tensor<?x?x6xf32, @mesh, [shard(0), shard(1)]>
!v = tensor<?xf32>
!m = tensor<?x6xf32>
func.func private @total(%v: !v) -> tensor<f32> {
  %sum = vmesh.reduce sum %v dims = [0] : (!v) -> tensor<f32>
  return %sum : tensor<f32>
}
func.func private @twice(%v: !v) -> !v {
  %both = vmesh.concat %v, %v dim = 0 : (!v, !v) -> !v
  return %both : !v
}
func.func @main(%x: !x) -> (tensor<?x?xf32>, !v, tensor<?x?x2x3xf32>, tensor<?x?x?xf32>) {
  %rows, %sums = vmesh.vmap (%x) in_dims = [0] out_dims = [0, 0] {
  ^bb0(%m: !m):
    %v = vmesh.reduce max %m dims = [1] : (!m) -> !v
    %steps = vmesh.arange {implicit_replication} : !v
    %scaled = vmesh.mul %v, %steps : !v
    %padded = vmesh.pad %scaled dim = 0 low = 2 : (!v) -> !v
    %long = vmesh.custom_call @twice(%padded) : (!v) -> !v
    %odd = vmesh.slice %long dim = 0 start = 1 step = 2 : (!v) -> !v
    %sorted, %order = vmesh.sort %odd dim = 0 : (!v) -> (!v, tensor<?xi64>)
    %flat = vmesh.reshape %m : (!m) -> !v
    %a = func.call @total(%flat) : (!v) -> tensor<f32>
    %b = func.call @total(%v) : (!v) -> tensor<f32>
    %sum = vmesh.add %a, %b : tensor<f32>
    vmesh.yield %sorted, %sum : !v, tensor<f32>
  } : (!x) -> (tensor<?x?xf32>, !v)
  %heads = vmesh.reshape %x : (!x) -> tensor<?x?x2x3xf32>
  %pooled = vmesh.pool max %x window = [2] : (!x) -> tensor<?x?x?xf32>
  return %rows, %sums, %heads, %pooled : tensor<?x?xf32>, !v, tensor<?x?x2x3xf32>, tensor<?x?x?xf32>
}
"""


@pytest.mark.parametrize(("batch", "length"), [(5, 3), (1, 1)])
def test_own_ops(target, rng, batch, length):
    x = rng.integers(-9, 9, (batch, length, 6)).astype(np.float32)
    padded = np.pad(x.max(2) * np.arange(length), [(0, 0), (2, 0)])
    rows, sums, heads, pooled = _tools.run(OWN_OPS, [x], 4, *target).results
    np.testing.assert_array_equal(rows, np.sort(np.tile(padded, 2)[:, 1::2]))
    np.testing.assert_array_equal(sums, x.sum((1, 2)) + x.max(2).sum(1))
    np.testing.assert_array_equal(heads, x.reshape(batch, length, 2, 3))
    np.testing.assert_array_equal(pooled, x.reshape(batch, length, 3, 2).max(3))


UPSTREAM_OPS = """
!m = tensor<?x?xf32>
func.func @main(%a: !m, %b: !m, %turns: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %a, %c0 : !m
  %columns = tensor.dim %b, %c1 : !m
  %empty = tensor.empty(%rows, %columns) : !m
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !m) -> !m
  %product = linalg.matmul ins(%a, %b : !m, !m) outs(%zeros : !m) -> !m
  %grown = scf.for %i = %c0 to %turns step %c1 iter_args(%x = %product) -> !m {
    %twice = arith.addf %x, %x : !m
    scf.yield %twice : !m
  }
  %fewer = arith.subi %rows, %c1 : index
  %rest = tensor.extract_slice %grown[1, 0] [%fewer, %columns] [1, 1] : !m to !m
  %flat = tensor.collapse_shape %rest [[0, 1]] : !m into tensor<?xf32>
  return %flat : tensor<?xf32>
}
"""


@pytest.mark.parametrize("sizes", [(4, 3, 5), (2, 1, 1)])
def test_upstream_ops(rng, sizes):
    a, b = (rng.integers(-4, 5, shape).astype(np.float32) for shape in (sizes[:2], sizes[1:]))
    (got,) = _tools.run(UPSTREAM_OPS, [a, b, np.int64(3)], 1).results
    np.testing.assert_array_equal(got, (8 * a @ b)[1:].ravel())


def test_per_rank_code(rng):
    known = example("ring", (2, 3))
    shape = [int(size) for size in re.search(r"vmesh.tensor<([\dx]+)xf32", known)[1].split("x")]
    unknown = re.sub(r"(?<=[<x])\d+(?=x)", "?", known)
    x = rng.standard_normal(shape, np.float32)
    assert "?x?" in unknown
    np.testing.assert_array_equal(
        _tools.run(unknown, [x], 1).results, _tools.run(known, [x], 1).results
    )


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 3), (4, 5), ()], r"p\.mlir:11:\d+: error: .*to be 3, but found 4"),
        ([(2, 3, 1), (3, 5), ()], r"as argument #0, but got the shape \[2, 3, 1\]"),
        ([(2, 3)], r"takes 3 argument\(s\), but got 1"),
        ([], "needs the shapes of its arguments"),
    ],
)
def test_shapes_that_do_not_fit(shapes, message):
    with pytest.raises(_tools.ToolError, match=message):
        _tools.run(UPSTREAM_OPS, [np.zeros(shape, np.float32) for shape in shapes], 1)
