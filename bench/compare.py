"""Prints the tables of docs/performance.md.

The exit status is not zero if vmesh's values differ from PyTorch's. Times never change it.
"""

import argparse
import re
from pathlib import Path

import clipping
import compile_time
import guards
import operators
import peers
import private_step
import race
import scaling
from jobs import JOBS
from workloads import WORKLOADS

ROOT = Path(__file__).resolve().parent.parent
PARTS = {
    "clipping": clipping.compare,
    "operators": operators.compare,
    "dp-sgd": private_step.compare,
    "guards": guards.compare,
    "scaling": scaling.compare,
    "compile": compile_time.compare,
}


def record(part: str, table: str) -> None:
    page = ROOT / "docs/performance.md"
    start = f"<!-- ./dev bench {part} -->"
    place = re.compile(f"{re.escape(start)}.*?<!-- end -->", re.DOTALL)
    page.write_text(place.sub(lambda _: f"{start}\n{table}\n<!-- end -->", page.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    known = ["jobs", "workloads", *PARTS, *JOBS, *WORKLOADS]
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(known)}; all by default")
    parser.add_argument(
        "--rounds", type=int, default=2, help="turns of each engine at a workload (2)"
    )
    parser.add_argument("--record", action="store_true", help="write tables and chart into docs")
    options = parser.parse_args()
    parts = options.parts or ["jobs", "workloads", *PARTS]
    for part in parts:
        if part not in known:
            parser.error(f"there is no '{part}'; choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.record and set(parts) & {*JOBS, *WORKLOADS}:
        parser.error("--record takes all the jobs or workloads, or none")

    def show(part: str, table: str) -> None:
        print(table, end="\n\n", flush=True)
        if options.record:
            record(part, table)

    if names := [name for name in JOBS if name in parts or "jobs" in parts]:
        table, chart = race.compare(names)
        (ROOT / ("docs" if options.record else "build") / "performance.svg").write_text(chart)
        show("jobs", table)
    if names := [name for name in WORKLOADS if name in parts or "workloads" in parts]:
        show("workloads", peers.compare(names, options.rounds))
    for part, compare in PARTS.items():
        if part in parts:
            show(part, compare())


if __name__ == "__main__":
    main()
