"""The kit's scheduler, with workers that only act out what their cases' names say."""

import itertools
import json
import math
import sys
import time

import pytest

from kit import ROOT
from kit.cases import Case
from kit.scheduler import Limits, Scheduler

pytestmark = pytest.mark.unsanitized

WORKER = f"""
import json, os, pathlib, sys, time
sys.path.insert(0, {str(ROOT)!r})
from kit.channel import Channel

channel, folder = Channel.connect(), pathlib.Path(sys.argv[1])

def beat(name, seconds):
    times = []
    for _ in range(int(seconds * 50)):
        time.sleep(0.02)
        times.append(time.monotonic())
    (folder / name).write_text(json.dumps(times))

def stuck_here():
    time.sleep(600)

def run(name):
    act, _, label = name.split("/")[1].partition("-")
    if act in ("preparing", "running", "timing"):
        channel.enter(act)
        beat(act + label, 1 if act == "preparing" else 0.3)
    elif act == "stall":
        stuck_here()
    elif act == "greedy" and not (folder / "tried").exists():
        (folder / "tried").touch()
        raise RuntimeError("CUDA out of memory")
    elif act == "greedy":
        beat(act, 0.1)
    else:
        channel.enter("running")
        print("last words of", act)
        if act == "compile":
            with channel.preparing():
                time.sleep(2.5)
        elif act == "hang":
            stuck_here()
        elif act == "crash":
            os._exit(9)
        assert act != "wrong", "2 is not 3"
    held, without = (act == "hoard") << 32, os.environ["VMESH_CUDA_WITHOUT"]
    return {{"process": os.getpid(), "without": without, "bytes_held": held}}

channel.serve(run)
"""


@pytest.fixture
def schedule(tmp_path):
    def run(*cases, workers=1, running=30, preparing=30, seconds=math.inf):
        results = {}
        limits = Limits(workers, running, preparing, time.monotonic() + seconds)
        scheduler = Scheduler(
            [sys.executable, "-u", "-c", WORKER, str(tmp_path)],
            limits,
            lambda case, result: results.update({case.subject: result}),
        )
        scheduler.run(Case("smoke", x) if isinstance(x, str) else x for x in cases)
        return results

    return run


@pytest.fixture
def beats(tmp_path):
    """When a case was awake."""
    return lambda name: json.loads((tmp_path / name).read_text())


def test_a_failure_costs_its_worker_and_no_other_case(schedule):
    results = schedule("fine-1", "fine-2", "wrong", "fine-3", "crash", "fine-4")
    assert [x["status"] for x in results.values()] == ["ok", "ok", "wrong", "ok", "failed", "ok"]
    assert results["wrong"]["note"] == "2 is not 3"
    assert results["crash"]["note"] == "its process ended with status 9"
    assert results["crash"]["output"] == "last words of crash\n"
    first, second, third = (results[f"fine-{n}"]["process"] for n in (1, 2, 3))
    assert first == second != third


def test_a_worker_is_replaced_if_it_holds_memory_or_has_settings_that_tests_would_see(schedule):
    results = schedule("hoard", "fine-1", Case("tests", "fine-2"), Case("tests", "fine-3"))
    first, second, third, fourth = (x["process"] for x in results.values())
    assert first != second != third == fourth


def test_a_hung_run_is_ended_and_a_long_compile_is_not(schedule):
    results = schedule("hang", "compile", "fine", workers=2, running=1.5)
    assert (results["hang"]["status"], results["hang"]["note"]) == (
        "hung",
        "running for over 1.5 s",
    )
    assert "in stuck_here" in results["hang"]["output"]
    assert results["compile"]["status"] == results["fine"]["status"] == "ok"


def test_preparing_has_a_limit_too(schedule):
    assert schedule("stall", preparing=1)["stall"]["note"] == "preparing for over 1 s"


def test_nothing_else_is_awake_while_a_case_is_timed(schedule, beats):
    names = ["preparing", "running", "timing1", "timing2"]
    schedule("preparing", "running", "timing-1", "timing-2", workers=4)
    for timed, other in itertools.product(names[2:], names):
        start, *_, end = beats(timed)
        assert timed == other or not [time for time in beats(other) if start < time < end]


def test_large_cases_take_turns(schedule, beats):
    schedule(Case("memory", "running-1"), Case("memory", "running-2"), workers=2)
    assert beats("running1")[-1] < beats("running2")[0]


def test_a_case_that_lacks_memory_is_tried_again_alone(schedule, beats):
    assert schedule("greedy", "preparing", workers=2)["greedy"]["status"] == "ok"
    assert beats("preparing")[-1] < beats("greedy")[0]


def test_generated_code_gets_a_worker_without_the_libraries(schedule):
    results = schedule("fine-1", Case("smoke", "fine-2", "generated"), "fine-3")
    assert [x["without"] for x in results.values()] == ["", "cudnn,cufft,cusolver", ""]


def test_what_is_unfinished_at_the_deadline_has_no_result(schedule):
    assert schedule("stall", "fine", seconds=0.5) == {}
