"""A small kit, which has no wheels and so runs this checkout's vmesh, on the emulator."""

import json
import os
import re
import sys

import numpy as np
import pytest
import torch

from cuda_tools import require_cuda
from gpu_kit import copy_sources, pack_programs
from kit import ROOT, sizes
from kit.cases import Case, list_cases
from kit.report import Report
from kit.results import Results
from kit.values import distance
from processes import finish
from stored_programs import draw, store_example

pytestmark = pytest.mark.unsanitized

ENDLESS = """func.func @main() -> tensor<f32> {
  %zero = vmesh.constant dense<0.0> : tensor<f32>
  %one = vmesh.constant dense<1.0> : tensor<f32>
  %true = arith.constant true
  %last = scf.while (%x = %zero) : (tensor<f32>) -> tensor<f32> {
    scf.condition(%true) %x : tensor<f32>
  } do {
  ^bb0(%x: tensor<f32>):
    %next = vmesh.add %x, %one : tensor<f32>
    scf.yield %next : tensor<f32>
  }
  return %last : tensor<f32>
}"""


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    require_cuda()
    folder, programs = tmp_path_factory.mktemp("kit"), tmp_path_factory.mktemp("programs")
    draw(programs, 1)[0].rename(programs / "drawn")
    store_example(programs, "dropout", (2, 2))
    store_example(programs, "index_add", (2, 2))
    for name, dtype, change in [("index_add", "f4", 0.01), ("one_hot", "i8", 1)]:
        path = store_example(programs, name, (1, 1)) / "result0.bin"
        values = np.fromfile(path, dtype)
        values[-1] += change
        values.tofile(path)
    (programs / "endless").mkdir()
    (programs / "endless/p.mlir").write_text(ENDLESS)
    (programs / "endless/case.txt").write_text("result f32 0 0\n")
    copy_sources(folder)
    pack_programs(programs, folder)
    return folder


@pytest.fixture
def run(kit, tmp_path):
    def run(*words, **variables):
        command = [
            kit / "run",
            f"--results={tmp_path}",
            f"--scratch={kit}/scratch",
            "--workers=1",
            *words,
        ]
        return finish(command, env={**os.environ, "PYTHON": sys.executable, **variables})

    return run


def statuses(done):
    return {name: x for x, name in re.findall(r"^ *\d+ s  (\w+) +(\S+)", done.stdout, re.MULTILINE)}


def test_wrong_results_are_caught_and_a_second_run_resumes(run, tmp_path):
    first = run("--emulated", "dropout-2x2", "one_hot-1x1")
    assert statuses(first) == {
        "programs/dropout-2x2/vmesh": "ok",
        "programs/one_hot-1x1/vmesh": "wrong",
    }, first.stdout + first.stderr
    second = run("--emulated", "dropout-2x2", "drawn", "index_add-1x1", "index_add-2x2")
    assert list(statuses(second).values()) == ["ok", "wrong", "ok"]
    assert first.returncode == second.returncode == 1
    report = (tmp_path / "report.md").read_text()
    assert "vmesh: 3 passed, 2 failed" in report
    assert "Mismatched elements: 1 / 216" in report


def test_a_program_that_never_ends(run):
    done = run("--emulated", "--run-limit=1", "endless")
    assert "hung    programs/endless/vmesh  running for over 1 s" in done.stdout
    assert done.returncode == 1


def test_a_job_is_timed_beside_its_peer(run, tmp_path):
    done = run("--emulated", "smoke/backward_on_two_ranks/vmesh", "hmc/vmesh", "hmc/eager")
    assert list(statuses(done).values()) == ["ok"] * 3, done.stdout + done.stderr
    assert done.returncode == 0
    assert re.search(r"\| hmc \| [\d.]+ \| [\d.]+ \|", done.stdout)
    assert "## jobs/hmc/vmesh: explanation" in (tmp_path / "report.md").read_text()


def test_no_gpu(run, tmp_path):
    done = run(CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout) == (2, "")
    assert "The kit needs a GPU, or else --emulated. PyTorch says: " in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [(["hm"], "no case has 'hm'"), (["--profile", "hmc"], "--profile one timed case")],
)
def test_bad_choices_of_cases(run, words, message):
    done = run(*words)
    assert done.returncode == 2
    assert message in done.stderr


def test_every_job_is_timed_in_each_of_its_forms(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    import jobs

    assert set(sizes.JOBS) == set(jobs.JOBS)
    for name, both in sizes.JOBS.items():
        assert set(both) >= set(jobs.SIZES[name])
        with torch.device("meta"):
            job = jobs.build(name, torch.vmap, **{size: x[1] for size, x in both.items()})
        assert bool(job.expert) == (name in sizes.BY_HAND)


def test_results_count_only_under_their_own_conditions(tmp_path):
    path, ours, peer = tmp_path / "results", Case("jobs", "hmc"), Case("jobs", "hmc", "eager")
    for case in (ours, peer):
        Results(path, "H100", "build 1").add(case, {"status": "ok"})
        with path.open("a") as file:
            file.write(json.dumps({"case": "cut short"})[:-4])
    assert set(Results(path, "H100", "build 1")) == {ours, peer}
    assert set(Results(path, "H100", "build 2")) == {peer}
    assert not Results(path, "H200", "build 1")


def test_one_wrong_element_is_far_off():
    want = [torch.ones(100_000), torch.full((3,), 0.01)]
    assert distance(want, want) == 0
    for position, value, least in [(0, 0, 1), (1, 0.02, 0.99), (1, torch.nan, 1e9)]:
        got = [x.clone() for x in want]
        got[position][-1] = value
        assert distance(got, want) >= least


def test_the_goals_are_judged_on_right_values_alone(tmp_path):
    cases = list_cases(tmp_path)
    results = {
        case: {"status": "ok", "note": "", "ms": 3 if case.is_peer else 2, "bytes": 5e9}
        for case in cases
    }
    results[Case("jobs", "hmc", "compiled")] |= {"status": "wrong", "note": "off by 1", "ms": 0.1}
    results[Case("memory", "softmax")]["ms"] = 2.5
    results[Case("compute", "mlp_bf16")]["ms"] = 4
    report = Report({"name": "a card", "details": "", "bandwidth": 3e12}, cases, results)
    for line in [
        "| hmc | 2.000 | 3.000 | wrong |  | 2.000 | 1.50 |",
        "The geometric mean of 14 of the 14 jobs is 1.50. The goal of 1.3 is met. "
        "Peers that failed, or did not fuse attention: 1.",
        "| embedding | 2.000 | 2500 | 83% | met |",
        "| softmax | 2.500 | 2000 | 67% | MISSED |",
        "| mlp_bf16 | 4.000 | 3.000 |  | 75% | MISSED |",
    ]:
        assert line in report.summary().splitlines()
    results[Case("jobs", "pinn")]["status"] = "wrong"
    assert "13 of the 14 jobs is 1.50. The goal of 1.3 is open." in report.summary()
