"""A job's time and memory with a larger batch: scaling.py JOB FACTOR"""

import sys

import jobs
from job_engines import place_in_vmesh
from timing import emit, forget_peak_memory, median_ms, memory_mib, run_apart
from workloads import RANKS

JOBS, FACTORS = ("dp_convnet", "llama_step"), (1, 10)


def measure(name: str, factor: int) -> None:
    batch = factor * jobs.SIZES[name]["batch"]
    step, arguments = place_in_vmesh(name, batch=batch)
    report = step.explain(*arguments)
    before = memory_mib("VmRSS")
    forget_peak_memory()
    ms = median_ms(lambda: step(*arguments))
    measured = (memory_mib("VmHWM") - before) / RANKS
    emit({"batch": batch, "ms": ms, "mib": measured, "predicted": report.temporary_bytes / 2**20})


def compare() -> str:
    lines = [
        "| Job | Batch | ms | A rank's growth, MiB | Its temporaries, by `explain` |",
        "|---|---:|---:|---:|---:|",
    ]
    for name in JOBS:
        for factor in FACTORS:
            [row] = run_apart(__file__, name, str(factor))
            cells = f"{row['batch']} | {row['ms']:.0f} | {row['mib']:.0f} | {row['predicted']:.0f}"
            lines.append(f"| `{name}` | {cells} |")
    return "\n".join(lines)


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2]))
