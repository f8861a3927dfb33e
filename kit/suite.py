"""Runs one function of test_cuda_tensors.py, with all its parameters."""

import pytest

from kit.cases import CUDA_TESTS
from kit.channel import Result


class _Reports(list[pytest.TestReport]):
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.append(report)


def run_test(name: str) -> Result:
    reports = _Reports()
    flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
    # What it prints must be in the worker's output even if it hangs.
    status = pytest.main([f"{CUDA_TESTS}::{name}", *flags, "--capture=no"], [reports])
    if status:
        lines = (line for report in reports for line in report.longreprtext.splitlines())
        errors = [line[1:].strip() for line in lines if line.startswith("E ")]
        return {"status": "failed", "note": "\n".join(errors[:10]) or f"pytest gave {status!r}"}
    reasons = {x.longrepr[2] for x in reports if isinstance(x.longrepr, tuple)}
    has_run = any(report.when == "call" and report.passed for report in reports)
    return {"status": "ok" if has_run else "skipped", "note": "; ".join(sorted(reasons))}
