"""Sets vmesh beside JAX, PyTorch and the machine's limit, on each workload."""

import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import engines
from timing import Row, run_apart
from workloads import WORKLOADS


def measure_machine() -> tuple[float, float]:
    """Operations a second, and bytes a second."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("machine.c"), Path(folder, "machine")
        flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-pthread"]
        subprocess.run(["clang-22", *flags, source, "-o", program], check=True)
        flops, bandwidth = subprocess.check_output([program], text=True).split()
    return float(flops), float(bandwidth)


def check_values(name: str, ours: Row, theirs: Row) -> None:
    if "error" in ours:
        sys.exit(f"vmesh failed on {name}: {ours['error']}")
    # Sums in another order differ by an amount that follows the typical element, not each one.
    same_samples = WORKLOADS[name].is_random or all(
        np.allclose(got, want, rtol=1e-3, atol=1e-3 * np.abs(want).mean())
        for got, want in zip(ours["samples"], theirs["samples"], strict=True)
    )
    if not same_samples or not math.isclose(ours["sum"], theirs["sum"], rel_tol=2e-3):
        sys.exit(f"vmesh and PyTorch give different values on {name}")


def show_ms(ms: float) -> str:
    return "fails" if ms == math.inf else f"{ms:.0f}" if ms >= 100 else f"{ms:#.3g}"


def summarise(ratios: list[float]) -> str:
    return (
        f"The geometric mean is {statistics.geometric_mean(ratios):.2f}, the median "
        f"{statistics.median(ratios):.2f} and the least {min(ratios):.2f}."
    )


def compare(names: list[str], rounds: int) -> str:
    flops, bandwidth = measure_machine()
    times = {name: dict.fromkeys(engines.ENGINES, math.inf) for name in names}
    for _ in range(rounds):
        rows = {engine: run_apart(engines.__file__, engine, *names) for engine in engines.ENGINES}
        for position, name in enumerate(names):
            check_values(name, rows["vmesh"][position], rows["PyTorch"][position])
            for engine, best in times[name].items():
                times[name][engine] = min(best, rows[engine][position].get("ms", math.inf))

    lines = [
        f"| Workload | {' | '.join(engines.ENGINES)} | Limit | Times the best peer |",
        "|---|" + "---:|" * (len(engines.ENGINES) + 2),
    ]
    for name in names:
        ours, *peers = times[name].values()
        work = WORKLOADS[name]
        limit = 1e3 * max(work.least_bytes / bandwidth, work.least_flops / flops)
        cells = [*map(show_ms, times[name].values()), show_ms(limit) if limit else ""]
        lines.append(f"| `{name}` | {' | '.join(cells)} | {min(peers) / ours:.2f} |")
    lines += [
        "",
        f"The limits come from {flops / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s.",
    ]
    return "\n".join(lines)
