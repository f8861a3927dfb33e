"""A vmap with a chunk_size: the same values, no more communication, and less memory."""

import re

import numpy as np
import pytest

from programs import Program
from vmesh import _tools

# Per-example gradients of a linear layer, clipped and summed. Each is as large as the weight.
CLIPPED = """
vmesh.mesh @mesh <dp = 2, tp = {tp}>
!x = !vmesh.tensor<{batch}x64xf32, @mesh, [shard(0), replicate]>
!y = !vmesh.tensor<{batch}x96xf32, @mesh, [shard(0), shard(1)]>
!g = tensor<64x96xf32>
!all = tensor<{batch}x64x96xf32>
func.func @main(%x: !x, %y: !y) -> (!g, tensor<{batch}xf32>) {{
  %gs, %norms = vmesh.vmap (%x, %y) in_dims = [0, 0] out_dims = [0, 0] {chunks} {{
  ^bb0(%a: tensor<64xf32>, %b: tensor<96xf32>):
    %outer = vmesh.contract "i,j->ij" %a, %b : (tensor<64xf32>, tensor<96xf32>) -> !g
    %g = vmesh.scan sum %outer dim = 0 : !g
    %square = vmesh.mul %g, %g : !g
    %sum = vmesh.reduce sum %square dims = [0, 1] : (!g) -> tensor<f32>
    %norm = vmesh.sqrt %sum : tensor<f32>
    %clipped = vmesh.div %g, %norm : (!g, tensor<f32>) -> !g
    vmesh.yield %clipped, %norm : !g, tensor<f32>
  }} : (!x, !y) -> (!all, tensor<{batch}xf32>)
  %total = vmesh.reduce sum %gs dims = [0] : (!all) -> !g
  return %total, %norms : !g, tensor<{batch}xf32>
}}
"""


def run_clipped(rng, batch, tp, chunks):
    x, y = (rng.standard_normal((batch, size), np.float32) for size in (64, 96))
    gradients = np.einsum("bi,bj->bij", x, y).astype("f8").cumsum(1)
    norms = np.linalg.norm(gradients, axis=(1, 2))
    run = _tools.run(CLIPPED.format(batch=batch, tp=tp, chunks=chunks), [x, y], 2, "--explain")
    np.testing.assert_allclose(run.results[0], (gradients.T / norms).T.sum(0), atol=1e-5)
    np.testing.assert_allclose(run.results[1], norms, rtol=1e-5)
    number, unit = re.search(r"of which ([\d.]+) (\w+) is temporary", run.stdout).groups()
    collectives = re.findall(r"(all_\w+|reduce_scatter) on \[(\w+)\]", run.stdout)
    return float(number) * 1024 ** ["B", "KiB", "MiB"].index(unit), set(collectives)


@pytest.mark.parametrize("tp", [1, 2])
def test_memory_follows_the_chunk(rng, tp):
    whole, _ = run_clipped(rng, 256, tp, "")
    few, _ = run_clipped(rng, 23, tp, "chunk_size = 4")
    many, collectives = run_clipped(rng, 255, tp, "chunk_size = 4")
    assert many < whole / 10
    assert many < few * 1.2
    assert collectives == ({("all_reduce", "tp")} if tp == 2 else set())


@pytest.mark.parametrize("chunk_size", [1, 2, 100])
def test_results_that_are_wanted_whole(target, rng, chunk_size):
    x, table = rng.integers(-4, 5, (9, 5)), rng.integers(-4, 5, (7, 3))
    ids = rng.integers(0, 7, (4, 9))
    p = Program((2, 2))
    rows, own = p.argument(x, "shard(0), shard(1)"), p.argument(ids, "shard(1), replicate")
    shared = p.argument(table, "replicate, shard(0)")

    def look_up(ids, table):
        return p.op("embedding {0}, {1}", [table, ids], (4, 3))

    def twice(row):
        return p.vmap(lambda x: p.elementwise("add {0}, {1}", [x, x]), [row], [0], chunk_size=2)

    p.expect(p.vmap(look_up, [own, shared], [1, None], chunk_size=chunk_size), table[ids.T])
    doubled = p.vmap(twice, [rows], [0], chunk_size=chunk_size)
    greatest = p.op("reduce max {0} dims = [0]", [doubled], (5,))
    p.expect(p.elementwise("sub {0}, {1}", [doubled, greatest]), 2 * (x - x.max(0)))
    p.expect(p.op("scan sum {0} dim = 0", [doubled], (9, 5)), 2 * x.cumsum(0))
    p.check(*target)


def test_an_index_out_of_range_is_still_an_error():
    p = Program((2, 1))
    ids = p.argument(np.array([0, 1, 2, 1, 0, 1, 7]), "shard(0), replicate")
    table = p.argument(np.zeros((3, 2), np.float32), "replicate, replicate")
    body = lambda i, t: p.op("embedding {0}, {1}", [t, i], (2,))  # noqa: E731
    p.output(p.vmap(body, [ids, table], [0, None], chunk_size=2))
    with pytest.raises(_tools.ToolError, match="index 7 is out of range for a dim of size 3"):
        p.check()


def test_a_loop_also_gives_what_is_the_same_for_every_chunk(target):
    text = """
    func.func @main(%x: tensor<5xi64>, %turns: tensor<i64>) -> (tensor<5xi64>, tensor<5xi64>) {
      %ys, %counts = vmesh.vmap (%x) in_dims = [0] out_dims = [0, 0] chunk_size = 2 {
      ^bb0(%start: tensor<i64>):
        %zero = vmesh.full 0 : tensor<i64>
        %one = vmesh.full 1 : tensor<i64>
        %first = vmesh.compare lt %zero, %turns : (tensor<i64>, tensor<i64>) -> tensor<i1>
        %done, %count, %y = vmesh.while (%first, %zero, %start) {
        ^bb0(%goes: tensor<i1>, %i: tensor<i64>, %value: tensor<i64>):
          %next = vmesh.add %i, %one : tensor<i64>
          %again = vmesh.compare lt %next, %turns : (tensor<i64>, tensor<i64>) -> tensor<i1>
          %twice = vmesh.add %value, %value : tensor<i64>
          vmesh.yield %again, %next, %twice : tensor<i1>, tensor<i64>, tensor<i64>
        } : (tensor<i1>, tensor<i64>, tensor<i64>) -> (tensor<i1>, tensor<i64>, tensor<i64>)
        vmesh.yield %y, %count : tensor<i64>, tensor<i64>
      } : (tensor<5xi64>) -> (tensor<5xi64>, tensor<5xi64>)
      return %ys, %counts : tensor<5xi64>, tensor<5xi64>
    }"""
    ys, counts = _tools.run(text, [np.arange(5), np.int64(3)], 2, *target).results
    assert (ys.tolist(), counts.tolist()) == ([0, 8, 16, 24, 32], [3] * 5)
