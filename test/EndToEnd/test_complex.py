"""Complex tensors, against NumPy."""

import numpy as np
import pytest

from programs import Program
from vmesh import _tools

PRECISIONS = [(np.complex64, 2e-5), (np.complex128, 1e-12)]


def draw(rng, shape, dtype=np.complex64):
    """Whole numbers, on which sums and products are exact."""
    return (rng.integers(-4, 5, shape) + 1j * rng.integers(-4, 5, shape)).astype(dtype)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_arithmetic(target, rng, dtype, tolerance):
    z, w = (rng.normal(0, 2, (2, 7, 5, 2)) @ [1, 1j]).astype(dtype)
    # Both sides of the branch cut, and parts whose squares overflow or vanish.
    big = np.sqrt(np.finfo(dtype).max) * 4
    edges = np.array([-4, complex(-4, -0.0), 1j, big + big * 1j, (3 - 4j) / big**1.5], dtype)
    p = Program()
    close = {"rtol": tolerance, "atol": tolerance}
    for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "abs", "conj", "real", "imag"):
        p.case(name + " {0}", [z], getattr(np, name)(z), **close)
    for name in ("log", "sqrt", "abs"):
        p.case(name + " {0}", [edges], getattr(np, name)(edges), rtol=tolerance)
    p.case("tanh {0}", [z + 200], np.tanh(z + 200), **close)
    p.case("div {0}, {1}", [edges, edges], np.ones_like(edges), **close)
    for name, want in {"add": z + w[0], "sub": z - w[0], "mul": z * w[0], "div": z / w[0]}.items():
        p.case(name + " {0}, {1}", [z, w[0]], want, **close)
    p.case("pow {0}, {1}", [z, w / 4], z ** (w / 4), **close)
    zeros, powers = np.zeros(2, dtype), np.array([0, 2], dtype)
    p.case("pow {0}, {1}", [zeros, powers], np.array([1, 0], dtype))
    p.case("neg {0}", [z], -z)
    p.case("complex {0}, {1}", [z.real, w.imag[0]], z.real + 1j * w.imag[0])
    p.check(*target)


def test_comparisons_casts_and_factories(target, rng):
    z, w = draw(rng, (2, 6, 5))
    w[::2], z[0, :3] = z[::2], [0, 1j, 1]
    p = Program()
    p.case("compare eq {0}, {1}", [z, w], z == w)
    p.case("compare ne {0}, {1}", [z, w], z != w)
    p.case("select {0}, {1}, {2}", [z.real > 0, z, w], np.where(z.real > 0, z, w))
    for source, want in [
        (z, z != 0),
        (z, z.real.astype(np.int16)),
        (z, z.astype(np.complex128)),
        (z.real.astype(np.float16), z.real.astype(np.complex64)),
        (z.real > 0, (z.real > 0).astype(np.complex128)),
    ]:
        p.case("cast {0}", [source], want)
    for text, want in [
        ("full 2.5 : {}", np.full((3, 3), 2.5)),
        ("eye : {}", np.eye(3)),
        ("constant dense<(1.0, -2.0)> : tensor<3x3xcomplex<f32>> -> {}", np.full((3, 3), 1 - 2j)),
        (
            "constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>> -> {}",
            [1 + 2j, 3 + 4j],
        ),
    ]:
        want = np.asarray(want, np.complex64)
        p.expect(p.emit(text, want.shape, "complex<f32>", "shard(0), partial(sum)"), want)
    p.check(*target)


@pytest.mark.parametrize("mesh", [(2, 3), (4, 1)])
def test_movement_and_sums(target, rng, mesh):
    z, w, ids = draw(rng, (5, 7)), draw(rng, (7, 3)), rng.integers(0, 5, 7)
    added = z.copy()
    np.add.at(added, ids, 2 * z[ids])
    p = Program(mesh)
    p.case("transpose {0} dims = [1, 0]", [z], z.T)
    p.case("reshape {0}", [z], z.reshape(35))
    p.case("slice {0} dim = 1 start = 1 step = 2", [z], z[:, 1::2])
    p.case("pad {0} dim = 1 low = 2", [z], np.pad(z, [(0, 0), (2, 0)]))
    p.case(
        "pad {0} dim = 0 high = 1 value = 3", [z], np.pad(z, [(0, 1), (0, 0)], constant_values=3)
    )
    p.case("concat {0}, {1} dim = 0", [z, w.T], np.concatenate([z, w.T]))
    p.case("dynamic_slice {0}, {1} dim = 1", [z, np.int64(2)], z[:, 2:5])
    p.case("embedding {0}, {1}", [z, ids], z[ids])
    p.case("index_add {0}, {1}, {2} dim = 0 alpha = 2", [z, ids, z[ids]], added)
    p.case("reduce sum {0} dims = [0]", [z], z.sum(0))
    p.case("reduce avg {0} dims = [0, 1]", [z], z.mean(), rtol=1e-6)
    p.case("scan sum {0} dim = 1", [z], z.cumsum(1))
    p.case("matmul {0}, {1}", [z, w], z @ w)
    p.case("pool sum {0} window = [2] strides = [1]", [z], z[:, 1:] + z[:, :-1])
    kernel = draw(rng, (1, 5, 2))
    want = kernel[:, :, 0] @ z[:, :-1] + kernel[:, :, 1] @ z[:, 1:]
    p.case("conv {0}, {1}", [z, kernel], want)
    partial = p.argument(z, "partial(sum), partial(avg)")
    p.expect(p.elementwise("mul {0}, {1}", [partial, partial]), z * z)
    rows = [p.argument(z, "shard(0), replicate"), p.argument(w, "replicate, shard(0)")]
    batched = p.vmap(lambda x, y: p.op("matmul {0}, {1}", [x, y], (3,)), rows, [0, None])
    p.expect(batched, z @ w)
    p.check(*target)


LOOP = """
vmesh.mesh @mesh <dp = 2>
!z = tensor<complex<f64>>
!zs = !vmesh.tensor<5xcomplex<f64>, @mesh, [shard(0)]>
func.func private @square(%z: !z) -> !z {
  %square = vmesh.mul %z, %z : !z
  return %square : !z
}
func.func @main(%zs: !zs) -> !zs {
  %escaped = vmesh.vmap (%zs) in_dims = [0] out_dims = [0] {
  ^bb0(%start: !z):
    %true = vmesh.full true : tensor<i1>
    %done, %last = vmesh.while (%true, %start) {
    ^bb0(%go: tensor<i1>, %z: !z):
      %next = vmesh.custom_call @square(%z) : (!z) -> !z
      %size = vmesh.abs %next : (!z) -> tensor<f64>
      %limit = vmesh.full 100.0 : tensor<f64>
      %again = vmesh.compare lt %size, %limit : (tensor<f64>, tensor<f64>) -> tensor<i1>
      vmesh.yield %again, %next : tensor<i1>, !z
    } : (tensor<i1>, !z) -> (tensor<i1>, !z)
    vmesh.yield %last : !z
  } : (!zs) -> !zs
  return %escaped : !zs
}
"""


def test_loops_and_black_boxes(target):
    starts = np.array([1 + 1j, 2j, -3 + 1j, 20, 1.5 - 0.5j])
    want = starts**2
    while (inside := abs(want) < 100).any():
        want[inside] **= 2
    (got,) = _tools.run(LOOP, [starts.astype(">c16")], 1, *target).results
    np.testing.assert_allclose(got, want, rtol=1e-12)
