"""A workload's time and memory with a larger batch: scaling.py WORKLOAD FACTOR"""

import sys
from dataclasses import replace

from engines import place_in_vmesh
from timing import emit, forget_peak_memory, median_ms, memory_mib, run_apart
from workloads import RANKS, WORKLOADS

# Each has the batch as dim 0 of every argument. Even the smaller batch must not fit in the cache.
FACTORS = {"embedding": (2, 20), "attention": (2, 20)}


def measure(name: str, factor: int) -> None:
    workload = WORKLOADS[name]
    larger = [replace(x, shape=(factor * x.shape[0], *x.shape[1:])) for x in workload.arguments]
    # A first call at another size starts the threads, and loads the compiler.
    small, small_arguments = place_in_vmesh(name, workload)
    kept = small(*small_arguments)
    before = memory_mib("VmRSS")
    function, arguments = place_in_vmesh(name, replace(workload, arguments=larger))
    predicted = function.explain(*arguments).bytes_per_rank / 2**20
    forget_peak_memory()
    ms = median_ms(lambda: function(*arguments))
    measured = (memory_mib("VmHWM") - before) / RANKS
    emit({"batch": larger[0].shape[0], "ms": ms, "mib": measured, "predicted": predicted})
    del kept


def compare() -> str:
    lines = [
        "| Workload | Batch | ms | A rank's peak, MiB | `explain` predicts |",
        "|---|---:|---:|---:|---:|",
    ]
    for name, factors in FACTORS.items():
        for factor in factors:
            [row] = run_apart(__file__, name, str(factor))
            cells = f"{row['batch']} | {row['ms']:.1f} | {row['mib']:.1f} | {row['predicted']:.1f}"
            lines.append(f"| `{name}` | {cells} |")
    return "\n".join(lines)


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2]))
