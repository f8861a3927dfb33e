"""Runs smoke tests, then timings, then the long tests. A second run goes on where one stopped.

The status is 0 if vmesh is right in all the cases, 1 if not, 2 if nothing could run, and 3 if time
ran out with nothing wrong. Missing a goal of speed does not change it.
"""

import argparse
import json
import math
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from kit import ROOT
from kit.cases import Case, list_cases
from kit.channel import Result, has_passed
from kit.report import Report, describe
from kit.results import Results, is_failure
from kit.scheduler import Limits, Scheduler
from kit.unpack import identify_build, unpack


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("patterns", nargs="*", metavar="CASE", help="whole parts of names: smoke, jobs/hmc/vmesh")
    add("--list", action="store_true", help="print the cases' names")
    add("--again", action="store_true", help="also run the cases that have a result")
    add("--failed", action="store_true", help="also run the cases that did not pass")
    add("--profile", action="store_true", help="print the kernels of one call of one timed case")
    add("--under", metavar="COMMAND", help="run one case under a tool, such as ncu")
    add("--results", type=Path, metavar="FOLDER", default=ROOT / "results")
    add("--scratch", type=Path, metavar="FOLDER", default=Path.home() / ".cache/vmesh-kit")
    add("--emulated", action="store_true", help="on the emulator, at tiny sizes")
    add("--no-tf32", action="store_true", help="keep TF32 off in the jobs, on all sides")
    add("--workers", type=int, default=max(1, min(14, cores - 1)))
    add("--seconds", type=float, help="for the whole run: 570, and no limit on the emulator")
    add("--run-limit", type=float, metavar="SECONDS", help="20, and 600 on the emulator")
    add("--compile-limit", type=float, metavar="SECONDS", default=300)
    return parser


def _set_environment(scratch: Path) -> None:
    paths = [scratch / "site", ROOT, ROOT / "bench", os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
    settings = {
        "VMESH_CACHE_DIR": str(scratch / "vmesh-cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor-cache"),
        # The cores are shared among the workers.
        "TORCHINDUCTOR_COMPILE_THREADS": "3",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    for name, value in settings.items():
        os.environ.setdefault(name, value)


def _describe_machine(worker: list[str], limit: float) -> dict[str, Any] | None:
    """None if the kit cannot run here. The worker has then said why."""
    try:
        done = subprocess.run([*worker, "--describe"], stdout=subprocess.PIPE, timeout=limit)
    except subprocess.TimeoutExpired:
        print(f"PyTorch did not start on the GPU within {limit:g} s", file=sys.stderr)
        return None
    return None if done.returncode else dict(json.loads(done.stdout.splitlines()[-1]))


def _run_in_view(case: Case, worker: list[str], options: argparse.Namespace) -> int:
    """With no limits, and no record, since a tool changes the times."""
    command = [*shlex.split(options.under or ""), *worker, f"--case={case}"]
    command += ["--profile"] if options.profile else []
    try:
        return subprocess.run(command, env={**os.environ, **case.environment}).returncode
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return 2


def _choose_limits(options: argparse.Namespace, start: float) -> Limits:
    running, whole = (600, math.inf) if options.emulated else (20, 570)
    deadline = start + (options.seconds or whole)
    return Limits(options.workers, options.run_limit or running, options.compile_limit, deadline)


def main() -> int:
    start, parser = time.monotonic(), _make_parser()
    options, build = parser.parse_args(), identify_build()
    scratch = options.scratch.resolve() / build
    scratch.mkdir(parents=True, exist_ok=True)
    unpack(scratch)
    cases = list_cases(scratch / "programs")
    for pattern in options.patterns:
        if not any(case.matches(pattern) for case in cases):
            parser.error(f"no case has '{pattern}' as whole parts of its name; --list prints them")
    if options.workers < 1:
        parser.error("--workers must be at least 1")
    chosen = [case for case in cases if any(map(case.matches, options.patterns or [case.group]))]
    if options.list:
        print(*chosen, sep="\n")
        return 0

    _set_environment(scratch)
    worker = [sys.executable, "-P", "-m", "kit.worker", f"--programs={scratch / 'programs'}"]
    worker += ["--emulated"] * options.emulated + ["--no-tf32"] * options.no_tf32
    if options.profile or options.under:
        if len(chosen) != 1 or (options.profile and not chosen[0].is_timed):
            parser.error("--under takes one case, and --profile one timed case: jobs/hmc/vmesh")
        return _run_in_view(chosen[0], worker, options)
    if not (machine := _describe_machine(worker, options.compile_limit)):
        return 2

    options.results.mkdir(parents=True, exist_ok=True)
    results = Results(options.results / "results.jsonl", machine["name"], build)
    report, page = Report(machine, cases, results), options.results / "report.md"
    for case in set(chosen) & set(results):
        if options.again or (options.failed and not has_passed(results[case])):
            del results[case]

    def record(case: Case, result: Result) -> None:
        results.add(case, result)
        page.write_text(report.in_full())
        print(f"{time.monotonic() - start:4.0f} s  {describe(case, result)}", flush=True)

    # So that the workers are ended, and the report is printed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        scheduler = Scheduler(worker, _choose_limits(options, start), record)
        scheduler.run(case for case in chosen if case not in results)
    except KeyboardInterrupt:
        print("Interrupted")
    page.write_text(report.in_full())
    print(f"\n{report.summary()}\nThe whole report is {page}")
    if any(is_failure(case, results[case]) for case in chosen if case in results):
        return 1
    return 0 if all(case in results for case in chosen) else 3


if __name__ == "__main__":
    sys.exit(main())
