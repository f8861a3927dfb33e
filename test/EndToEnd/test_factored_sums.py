"""Sums of products whose terms cancel, on each target."""

import re

import numpy as np
import pytest

from cuda_tools import GPU
from vmesh import _tools

CLIPPING = """
!x = !vmesh.tensor<{count}x2x301xf32, @mesh, [shard(0), shard(2)]>
!d = !vmesh.tensor<{count}x2x203xf32, @mesh, [shard(0), replicate]>
!p = tensor<301x203xf32>
!all = tensor<{count}x301x203xf32>
!norms = tensor<{count}xf32>
vmesh.mesh @mesh <dp = 4, tp = 2>

func.func @main(%xs: !x, %ds: !d) -> (!p, !norms) {{
  %clipped, %norms = vmesh.vmap (%xs, %ds) in_dims = [0, 0] out_dims = [0, 0] {{
  ^bb0(%x: tensor<2x301xf32>, %d: tensor<2x203xf32>):
    %p = vmesh.contract "ti,tj->ij" %x, %d : (tensor<2x301xf32>, tensor<2x203xf32>) -> !p
    %square = vmesh.contract "ij,ij->" %p, %p : (!p, !p) -> tensor<f32>
    %norm = vmesh.sqrt %square : tensor<f32>
    %unit = vmesh.div %p, %norm : (!p, tensor<f32>) -> !p
    vmesh.yield %unit, %norm : !p, tensor<f32>
  }} : (!x, !d) -> (!all, !norms)
  %total = vmesh.reduce sum %clipped dims = [0] : (!all) -> !p
  return %total, %norms : !p, !norms
}}
"""


def check(module, x, d, *flags):
    total, norms = _tools.run(module, [x, d], 2, *flags).results
    products = np.einsum("bti,btj->bij", x.astype("f8"), d.astype("f8"))
    want = np.linalg.norm(products, axis=(1, 2))
    np.testing.assert_allclose(norms, want, rtol=1e-4)
    np.testing.assert_allclose(total, (products / want[:, None, None]).sum(0), atol=1e-6)


def draw(rng, count):
    gaps = np.resize([1, 1e-2, 1e-6], count)[:, None, None]
    x = rng.standard_normal((count, 1, 301)) + gaps * rng.standard_normal((count, 2, 301))
    d = rng.standard_normal((count, 1, 203))
    return x.astype("f4"), np.concatenate([d, -d], 1).astype("f4")


@pytest.mark.parametrize("count", [8, 7, 5])
def test_clipping(rng, count, target):
    check(CLIPPING.format(count=count), *draw(rng, count), *target)


def test_clipping_on_a_gpu(rng, cuda):
    check(CLIPPING.format(count=5), *draw(rng, 5), *GPU)


def test_a_factored_sum_that_is_stored_as_text(rng, target):
    source = re.sub(r"!vmesh\.(tensor<\w+),.*>", r"\1>", CLIPPING.format(count=7))
    module = _tools.opt(source, "--vmesh-eliminate-vmap", "--vmesh-reassociate")
    assert module.count("vmesh.factored_sum") == 2
    check(module, *draw(rng, 7), *target)
