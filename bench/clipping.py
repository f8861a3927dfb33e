"""What clipping each example's gradient costs, over vmesh's own plain gradient: clipping.py JOB"""

import statistics
import sys
from functools import partial

import jobs
from job_engines import place_in_vmesh
from timing import emit, run_apart, time_once

TURNS = 15


def measure(name: str) -> None:
    """The two take turns in one process, so that both meet the same noise."""
    steps = (place_in_vmesh(name, total=total) for total in (jobs.clipped_sum, jobs.plain_sum))
    calls = [partial(step, *arguments) for step, arguments in steps]
    turns = [[time_once(call) for call in calls] for _ in range(TURNS + 1)][1:]
    clipped, plain = map(statistics.median, zip(*turns, strict=True))
    emit({"clipped": clipped, "plain": plain, "ratio": statistics.median(x / y for x, y in turns)})


def compare() -> str:
    lines = ["| Job | Clipped, ms | Plain, ms | Median ratio |", "|---|---:|---:|---:|"]
    for name in (name for name in jobs.JOBS if name.startswith("dp_")):
        [row] = run_apart(__file__, name)
        lines.append(
            f"| `{name}` | {row['clipped']:.0f} | {row['plain']:.0f} | {row['ratio']:.2f} |"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    measure(sys.argv[1])
