"""Running programs on the emulator, and assembling their kernels with the CUDA toolkit."""

import functools
import os
import re

import pytest

from vmesh import _tools

# VMESH_TEST_TARGETS=cuda-emulated runs every test's program on the emulator, which is slow.
TARGETS = os.environ.get("VMESH_TEST_TARGETS", "cpu,reference").split(",")
EMULATED = ("--target", "cuda-emulated")
GPU = ("--target", "cuda") if "cuda" in TARGETS else EMULATED

_PROBE = """func.func @main() -> tensor<4xf32> {
  %x = vmesh.arange : tensor<4xf32>
  return %x : tensor<4xf32>
}"""


@functools.cache
def _why_not() -> str | None:
    try:
        _tools.run(_PROBE, [], 1, *EMULATED)
    except _tools.ToolError as error:
        if "install the CUDA toolkit" not in error.stderr:
            raise
        return "vmesh was built without the CUDA toolkit"
    return None


def require_cuda():
    if reason := _why_not():
        pytest.skip(reason)


def assemble(text, options=""):
    """Fails unless ptxas takes the kernels with no unresolved symbol and no spilled register."""
    done = _tools._invoke("vmesh-opt", [f"--vmesh-to-cuda=fallback=ignore {options}"], text)
    assert "spills registers" not in done.stderr, done.stderr
    return done.stdout


def counters(run):
    """What --traffic printed."""
    return {name: int(count) for name, count in re.findall(r"^(.+): (\d+)$", run.stderr, re.M)}
