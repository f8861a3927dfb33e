"""The time from each workload's MLIR to a callable function, afresh and from the cache."""

import os
import statistics
import tempfile
from functools import partial

import vmesh
from engines import place_in_vmesh
from timing import emit, run_apart, time_once
from workloads import WORKLOADS


def measure() -> None:
    for name, workload in WORKLOADS.items():
        function, arguments = place_in_vmesh(name, workload)
        build = partial(vmesh.compile, function.mlir("source", *arguments))
        with tempfile.TemporaryDirectory() as folder:
            os.environ["VMESH_CACHE_DIR"] = folder
            emit({"afresh": time_once(build), "cached": time_once(build)})


def compare() -> str:
    rows = run_apart(__file__)
    lines = ["| ms | Median | Most |", "|---|---:|---:|"]
    for key, label in (("afresh", "Compiled"), ("cached", "From the cache")):
        times = [row[key] for row in rows]
        lines.append(f"| {label} | {statistics.median(times):.1f} | {max(times):.1f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    measure()
