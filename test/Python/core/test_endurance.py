"""Long use leaves no memory behind, and changes no bit."""

import ctypes
import gc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from core_modules import EXAMPLES, doubling, embedding_case

import vmesh

pytestmark = pytest.mark.unsanitized


def resident_pages():
    gc.collect()
    # Other tests have left holes, in which a leak could hide.
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1])


def check_steady(step, warm_up, count):
    for number in range(warm_up):
        step(number)
    before = resident_pages()
    for number in range(count):
        step(warm_up + number)
    # At most a tenth, and less where PyTorch has made the process large: 4,000 pages are 16 MiB.
    assert resident_pages() - before <= min(before / 10, 4000)


def test_a_hundred_thousand_calls():
    embedding = vmesh.compile(EXAMPLES / "embedding.mlir")
    ids, tables, expected = embedding_case()
    tables = vmesh.distribute(tables, embedding.mesh, [vmesh.Shard(0), vmesh.Shard(2)])
    check_steady(lambda _: embedding(ids, tables), 1000, 100_000)
    np.testing.assert_array_equal(embedding(ids, tables)[0], expected)


def test_a_thousand_programs_that_are_dropped(monkeypatch):
    monkeypatch.setenv("VMESH_CACHE_MIB", "0")

    def step(number):
        type_ = f"!vmesh.tensor<{number + 1}xf64, @mesh, [shard(0), replicate]>"
        (out,) = vmesh.compile(doubling(type_))(np.ones(number + 1))
        assert out.full().sum() == 2 * (number + 1)

    check_steady(step, 50, 1000)


def test_sixty_four_ranks_give_the_same_bits_a_thousand_times():
    steps = [
        "partial(sum), partial(sum)",
        "shard(0), partial(sum)",
        "shard(1), replicate",
        "shard(1), shard(0)",
        "shard(0), shard(1)",
        "replicate, replicate",
    ]
    types = [f"!vmesh.tensor<19x13xf32, @mesh, [{step}]>" for step in steps]
    lhs = "!vmesh.tensor<19x128xf32, @mesh, [shard(1), shard(1)]>"
    rhs = "!vmesh.tensor<128x13xf32, @mesh, [shard(0), shard(0)]>"
    moves = "\n".join(
        f"%m{i} = vmesh.redistribute %v{i} : ({source}) -> {target}\n"
        f"%v{i + 1} = vmesh.add %m{i}, %m{i} : {target}"
        for i, (source, target) in enumerate(pairwise(types))
    )
    compiled = vmesh.compile(f"""vmesh.mesh @mesh <dp = 8, tp = 8>
func.func @main(%a: {lhs}, %b: {rhs}) -> {types[-1]} {{
  %v0 = vmesh.matmul %a, %b : ({lhs}, {rhs}) -> {types[0]}
  {moves}
  return %v5 : {types[-1]}
}}""")
    kinds = {collective.kind for collective in compiled.explain().collectives}
    assert kinds >= {"reduce_scatter", "all_reduce", "all_to_all", "all_gather"}

    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((19, 128), np.float32), rng.standard_normal((128, 13), np.float32)
    seen = {compiled(a, b)[0].to_local(run % 64).tobytes() for run in range(1000)}
    assert len(seen) == 1
    got = np.frombuffer(seen.pop(), np.float32).reshape(19, 13)
    np.testing.assert_allclose(got, 32 * a.astype("f8") @ b, atol=1e-3)
