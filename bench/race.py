"""Sets vmesh beside each peer at its best, and beside the machine's limit, on whole jobs."""

import math
import subprocess
import sys

import numpy as np

import chart
import job_engines
from peers import measure_machine, show_ms, summarise
from timing import Row, run_apart

#: The share of the products as they are written that a mask or a symmetry leaves to be done.
NEEDED = {"causal_attention": 0.5, "muon_bf16": 0.8}
COLUMNS = ["vmesh", "eager", "compiled", "by hand", "JAX"]


def agrees(row: Row, oracle: Row) -> bool:
    got, want = np.array(row["samples"]), np.array(oracle["samples"])
    allowed = oracle["tolerance"] * np.linalg.norm(want)
    return bool(got.shape == want.shape and np.linalg.norm(got - want) <= allowed)


def run_engines(name: str) -> dict[str, Row]:
    """A peer that fails, or whose values differ, takes for ever. JAX gets the better of its two."""
    rows: dict[str, Row] = {}
    for engine in ["eager", *(each for each in job_engines.ENGINES if each != "eager")]:
        try:
            found = run_apart(job_engines.__file__, engine, name)
        except subprocess.CalledProcessError:
            if engine in ("eager", "vmesh"):
                raise
            found = [{"samples": []}]
        for row in found:
            if not agrees(row, rows.get("eager", row)):
                if engine == "vmesh":
                    sys.exit(f"vmesh and PyTorch give different values on {name}")
                row["ms"] = math.inf
            column = engine.split(",")[0]
            rows[column] = min(rows.get(column, row), row, key=lambda x: x["ms"])
    return rows


def compare(names: list[str]) -> tuple[str, str]:
    """A table, and a chart."""
    peak, _ = measure_machine()
    lines = [
        f"| Job | {' | '.join(COLUMNS)} | Limit | Times the best peer | First call, s |",
        "|---|" + "---:|" * (len(COLUMNS) + 3),
    ]
    speeds: dict[str, tuple[float, float | None]] = {}
    for name in names:
        rows = run_engines(name)
        best = min(row["ms"] for engine, row in rows.items() if engine != "vmesh")
        limit = 1e3 * rows["eager"]["flops"] * NEEDED.get(name, 1) / peak
        speeds[name] = (best / rows["vmesh"]["ms"], best / limit)
        cells = [show_ms(rows[engine]["ms"]) if engine in rows else "" for engine in COLUMNS]
        cells += [show_ms(limit), f"{speeds[name][0]:.2f}", f"{rows['vmesh']['first_s']:.1f}"]
        lines.append(f"| `{name}` | {' | '.join(cells)} |")
        print(lines[-1], file=sys.stderr)
    summary = summarise([ratio for ratio, _ in speeds.values()])
    lines += ["", f"{summary} The limits come from {peak / 1e9:.0f} GFLOP/s."]
    return "\n".join(lines), chart.draw(speeds)
