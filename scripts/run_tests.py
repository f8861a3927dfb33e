"""Runs the test suites of a finished build, and sums their results. Run it as `./dev test`."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from linters import LINTERS
from tree import BUILD, ROOT

LIT = "/usr/lib/llvm-22/bin/lit"


@dataclass
class Tally:
    passed: int = 0
    failures: list[str] = field(default_factory=list)


def _read_junit(report: Path) -> Tally:
    tally = Tally()
    for case in ElementTree.parse(report).iter("testcase"):
        outcomes = {child.tag for child in case}
        if outcomes & {"failure", "error"}:
            tally.failures.append(f"{case.get('classname')} {case.get('name')}")
        elif "skipped" not in outcomes and case.get("status") != "notrun":
            tally.passed += 1
    return tally


def _run_reporting(command: list[str], report_flag: str) -> Tally:
    """Runs a suite that writes JUnit XML to the path that follows `report_flag`."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        try:
            status = subprocess.run([*command, f"{report_flag}{report}"], cwd=ROOT).returncode
        except OSError as error:
            return Tally(failures=[f"did not start: {error}"])
        try:
            tally = _read_junit(report)
        except (OSError, ElementTree.ParseError):
            return Tally(failures=[f"ended with status {status} and no report"])
    if status and not tally.failures:
        tally.failures.append(f"ended with status {status}")
    return tally


def _run_lit(pattern: str) -> Tally:
    command = [LIT, "-sv", f"--filter={pattern or '.'}", str(BUILD / "test")]
    return _run_reporting(command, "--xunit-xml-output=")


def _run_unit(pattern: str) -> Tally:
    command = [str(BUILD / "bin/vmesh-unittests"), "--gtest_brief=1", f"--gtest_filter=*{pattern}*"]
    return _run_reporting(command, "--gtest_output=xml:")


def _run_python(pattern: str) -> Tally:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-n", "2", "-k", pattern]
    return _run_reporting(command, "--junitxml=")


def _run_lint(pattern: str) -> Tally:
    verdicts = {name: linter() for name, linter in LINTERS.items() if pattern in name}
    return Tally(sum(verdicts.values()), [name for name, good in verdicts.items() if not good])


SUITES: dict[str, Callable[[str], Tally]] = {
    "lit": _run_lit,
    "unit": _run_unit,
    "python": _run_python,
    "lint": _run_lint,
}

# The unit tests keep one core busy, and so do the linters when little has changed.
ROUNDS = [["lit"], ["python"], ["unit", "lint"]]


def _run_suite(name: str, pattern: str) -> Tally:
    print(f"== {name}", flush=True)
    start = time.monotonic()
    tally = SUITES[name](pattern)
    if not tally.passed and not tally.failures:
        tally.failures.append("ran nothing")
    print(f"== {name} took {time.monotonic() - start:.1f} s\n", flush=True)
    return Tally(tally.passed, [f"{name}: {failure}" for failure in tally.failures])


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test")
    parser.add_argument("suite", nargs="?", choices=list(SUITES), help="all of them by default")
    parser.add_argument("filter", nargs="?", default="", help="a part of the names to run")
    options = parser.parse_args()

    total = Tally()
    for names in [[options.suite]] if options.suite else ROUNDS:
        with ThreadPoolExecutor() as pool:
            for tally in pool.map(lambda name: _run_suite(name, options.filter), names):
                total.passed += tally.passed
                total.failures += tally.failures

    for failure in total.failures:
        print(f"FAILED {failure}")
    print(f"{total.passed} passed, {len(total.failures)} failed")
    return 1 if total.failures else 0


if __name__ == "__main__":
    sys.exit(main())
