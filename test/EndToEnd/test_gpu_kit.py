"""The GPU kit's builder and runner, on a small kit."""

import ctypes.util
import os
import re
import shutil

import numpy as np
import pytest

from gpu_kit import BIN, WORKLOADS, Kit
from processes import finish

pytestmark = [
    pytest.mark.skipif(not (BIN / "vmesh-kit").exists(), reason="this build has no CUDA"),
    pytest.mark.unsanitized,
]


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    kit = Kit(tmp_path_factory.mktemp("kit") / "kit", "cuda-emulated")
    kit.add_example("index_add", (2, 2))
    kit.add_example("one_hot", (1, 1))
    kit.add_example("var_mean", (2, 2))
    for job in kit.draw(2):
        job()
    kit.add_workload("softmax", ranks=1, batch=4)
    kit.add_workload("tensor_parallel_mlp", ranks=2, batch=1)
    return kit.folder


def run(kit, *words, gpus=1):
    return finish([kit / "run", *words], env={**os.environ, "VMESH_EMULATED_DEVICES": str(gpus)})


def test_one_gpu_runs_and_times_everything(emulated):
    done = run(emulated)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "7 passed, 0 failed"), done.stdout
    assert "ok   tests/var_mean-2x2: sharing GPUs" in done.stdout
    for name, yardstick in [("softmax-1", "a plain copy"), ("tensor_parallel_mlp-2", "cuBLASLt")]:
        assert re.search(
            rf"{name}: [\d.]+ ms on 1 GPU.*% of {yardstick}.* goal of 80%", done.stdout
        )


def test_enough_gpus_use_nccl(emulated):
    assert "ok   tests/var_mean-2x2: with NCCL" in run(emulated, "var_mean", gpus=4).stdout


def test_wrong_results_are_caught_and_the_rest_still_run(emulated, tmp_path):
    kit = shutil.copytree(emulated, tmp_path / "kit")
    for name, dtype, change in [("index_add-2x2", "f4", 0.01), ("one_hot-1x1", "i8", 1)]:
        values = np.fromfile(kit / "tests" / name / "result0.bin", dtype)
        values[-1] += change
        values.tofile(kit / "tests" / name / "result0.bin")
    done = run(kit, "tests/")
    assert done.returncode == 1
    assert re.search(r"FAIL tests/index_add-2x2: result 0 has \S+ at element 215,", done.stdout)
    assert "FAIL tests/one_hot-1x1: result 0 has" in done.stdout
    assert done.stdout.splitlines()[-1] == "3 passed, 2 failed"


def test_the_real_runner_needs_no_llvm_and_can_move(tmp_path):
    kit = Kit(tmp_path / "kit", "cpu")
    kit.add_example("ring", (2, 3))
    moved = kit.folder.rename(tmp_path / "moved")
    assert run(moved).stdout.splitlines() == ["ok   tests/ring-2x3", "1 passed, 0 failed"]
    loaded = finish(["ldd", moved / "run"]).stdout
    assert f"libvmesh_runtime.so.1 => {moved}/" in loaded
    assert not re.search("libLLVM|libMLIR|libmpi|libcuda|libpython", loaded), loaded


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a driver")
def test_no_driver(tmp_path):
    kit = Kit(tmp_path / "kit", "cuda")
    kit.add_example("positions", (2, 2))
    done = run(kit.folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert "this kit needs a GPU: no CUDA driver was found" in done.stderr


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_stretches_its_module(name):
    workload = WORKLOADS[name]
    text = workload.text(12345, ranks=7)
    assert "<12345x" in text
    assert "<x = 7>" in text
    assert re.search(r"@main\((.*?)\)", text)[1].count("%") == len(workload.index_bounds)
