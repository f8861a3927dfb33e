"""Timing a call, and running a measurement in a process of its own."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def time_once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    del result
    return seconds * 1e3


def median_ms(call: Callable[[], object], agree: Callable[[int], int] = int) -> float:
    """The median of about a second's calls. Through `agree` several processes make as many."""
    count = agree(max(7, min(2000, int(1000 / min(time_once(call) for _ in range(3))))))
    return statistics.median(time_once(call) for _ in range(count))


def memory_mib(field: str) -> float:
    """VmRSS is what the process has now, and VmHWM the most that it has had."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def forget_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def emit(row: Row) -> None:
    print(json.dumps(row), flush=True)


def run_apart(script: str, *arguments: str) -> list[Row]:
    """The rows that a script emits. In one process, idle threads would slow the next engine."""
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    if done.returncode:
        print(
            f"{Path(script).name} {' '.join(arguments)} failed:\n{done.stderr[-2000:]}",
            file=sys.stderr,
        )
    done.check_returncode()
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
