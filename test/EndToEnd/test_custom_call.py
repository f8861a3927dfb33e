"""The fallback loop around a C function, which can tell which examples it was run on."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from programs import ROOT
from vmesh import _tools

# The shards hold 2, 2, 1 and 0 examples, so three of the eight places are padding.
PROGRAM = """\
!x = !vmesh.tensor<5x3xf32, @mesh, [shard(0)]>
vmesh.mesh @mesh <dp = 4>
func.func private @rowEnds(tensor<3xf32>) -> (tensor<f32>, tensor<f32>)
func.func @main(%x: !x) -> (tensor<5xf32>, tensor<5xf32>) {
  %ends:2 = vmesh.vmap (%x) in_dims = [0] out_dims = [0, 0] {
  ^bb0(%row: tensor<3xf32>):
    %first, %last = vmesh.custom_call @rowEnds(%row) : (tensor<3xf32>) -> (tensor<f32>, tensor<f32>)
    vmesh.yield %first, %last : tensor<f32>, tensor<f32>
  } : (!x) -> (tensor<5xf32>, tensor<5xf32>)
  return %ends#0, %ends#1 : tensor<5xf32>, tensor<5xf32>
}
"""
AT_THE_CALL = r"p\.mlir:7:\d+: "
X = np.arange(1, 16, dtype=np.float32).reshape(5, 3)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The flags that load row_ends.c."""
    path = tmp_path_factory.mktemp("library") / "librow_ends.so"
    source = Path(__file__).with_name("row_ends.c")
    compiler = shutil.which("clang-22") or "cc"
    command = [compiler, "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", path]
    subprocess.run(command, check=True)
    return ("--library", str(path))


@pytest.mark.parametrize("chunk_size", [1, 2])
def test_runs_once_for_each_example_in_chunks_of_any_size(library, chunk_size):
    program = PROGRAM.replace("dp = 4", "dp = 2").replace("x3xf32", "x?xf32").replace("<3x", "<?x")
    program = program.replace("[0, 0] {", f"[0, 0] chunk_size = {chunk_size} {{")
    run = _tools.run(program, [X], 2, *library)
    np.testing.assert_array_equal(run.results, [X[:, 0], X[:, -1]])
    assert sorted(map(float, re.findall(r"called on (\S+)", run.stderr))) == X[:, 0].tolist()


def test_runs_once_for_each_example_and_never_for_padding(library, target):
    run = _tools.run(PROGRAM, [X], 2, *library, *target)
    np.testing.assert_array_equal(run.results, [X[:, 0], X[:, -1]])
    assert sorted(map(float, re.findall(r"called on (\S+)", run.stderr))) == X[:, 0].tolist()
    if "cpu" in target:
        [warning] = re.findall(AT_THE_CALL + "warning: .*", run.stderr)
        assert "fallback" in warning
        assert "rowEnds" in warning


def test_the_warning_can_be_silenced(library):
    run = _tools.run(PROGRAM, [X], 2, *library, "--fallback", "ignore", "--explain")
    assert "warning" not in run.stderr
    assert "rowEnds" in run.stdout
    assert "Collectives: none" in run.stdout.splitlines()


def test_the_warning_can_be_made_an_error(library):
    with pytest.raises(_tools.ToolError, match=rf"status 1:(?s:.*){AT_THE_CALL}error: .*rowEnds"):
        _tools.run(PROGRAM, [X], 2, *library, "--fallback", "error")


def test_a_failure_on_one_rank_stops_the_run(library, target):
    x = X.copy()
    x[4, 0] = -1
    with pytest.raises(
        _tools.ToolError, match=rf"status 1:(?s:.*){AT_THE_CALL}error: .*below zero"
    ):
        _tools.run(PROGRAM, [x], 2, *library, *target)


def test_a_missing_symbol_is_named(target):
    with pytest.raises(
        _tools.ToolError, match=r"status 1:(?s:.*)p\.mlir:\d+:\d+: error: .*rowEnds"
    ):
        _tools.run(PROGRAM, [X], 2, *target)
