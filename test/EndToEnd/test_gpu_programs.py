"""The examples and the benchmarks on a GPU: their kernels assemble, and move few bytes."""

import numpy as np
import pytest

from cuda_tools import EMULATED, assemble, counters
from programs import ROOT
from vmesh import _tools

pytestmark = pytest.mark.usefixtures("cuda")

PROGRAMS = sorted([*ROOT.glob("examples/*.mlir"), *ROOT.glob("test/EndToEnd/Inputs/*.mlir")])


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_kernels_assemble_for_every_architecture(path):
    lowered = assemble(path.read_text())
    if "gpu.kernel" in lowered:
        assert 'architectures = ["sm_80", "sm_90", "sm_100"]' in lowered


def run_counting(text, inputs, num_results):
    """Also gives the bytes that kernels would move if no cache outlived a block."""
    run = _tools.run(text, inputs, num_results, *EMULATED, "--traffic")
    counts = counters(run)
    moved = sum(
        counts[f"bytes {way} by kernels, in sectors by block"] for way in ("read", "written")
    )
    return run.results, moved


def bench(name, batch, smaller):
    """A benchmark with a smaller batch, which leaves each example's kernels as they are."""
    return (
        (ROOT / "test/EndToEnd/Inputs" / f"{name}.mlir")
        .read_text()
        .replace(f"<{batch}x", f"<{smaller}x")
    )


def test_embedding_moves_only_its_rows(rng):
    ids = np.stack([rng.permutation(4096)[:2048] for _ in range(2)])
    tables = rng.standard_normal((2, 4096, 128), np.float32)
    (rows,), moved = run_counting(bench("embedding", 32, 2), [ids, tables], 1)
    np.testing.assert_array_equal(rows, tables[np.arange(2)[:, None], ids])
    assert 1 <= moved / (ids.nbytes + 2 * rows.nbytes) <= 1.2


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_var_mean_reads_its_input_once(rng, ranks):
    x = rng.standard_normal((4, 32768), np.float32)
    text = bench("var_mean", 256, 4).replace("<x = 2>", f"<x = {ranks}>")
    (variance, mean), moved = run_counting(text, [x], 2)
    np.testing.assert_allclose(variance, x.var(1, "f8", ddof=1), 1e-5)
    np.testing.assert_allclose(mean, x.mean(1, "f8"), atol=1e-6)
    assert 1 <= moved / x.nbytes <= 1.2


@pytest.mark.parametrize("shape", [(64, 10), (16, 1000), (2, 32768)], ids=str)
def test_softmax_reads_and_writes_once(rng, shape):
    x, tensor = rng.standard_normal(shape, np.float32), "tensor<{}x{}xf32>".format(*shape)
    text = f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %y = vmesh.softmax %x dim = 1 : ({tensor}) -> {tensor}
      return %y : {tensor}
    }}"""
    (y,), moved = run_counting(text, [x], 1)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5)
    assert 1 <= moved / (2 * x.nbytes) <= 1.2
    assemble(text)


@pytest.mark.parametrize("sign", ["PMIX_RANK", "SLURM_STEP_NUM_TASKS"])
def test_a_launcher_is_noticed(monkeypatch, sign):
    text = (ROOT / "examples/init.mlir").read_text()
    monkeypatch.setenv(sign, "1")
    with pytest.raises(_tools.ToolError, match="stays within one process"):
        _tools.run(text, [], 0, *EMULATED, "--comm", "nccl")
