"""Times the workloads in vmesh and in JAX, and compares their results.

The two take turns, each in a process of its own, so that neither's idle threads slow the other.
A time is the best of the rounds' medians. vmesh-run reuses its result buffers from call to call,
where JAX allocates them. The exit status is not zero if values differ; times never change it.
"""

import argparse
import platform
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vmesh import _tools
from vmesh._tools import Array
from workloads import RANKS, WORKLOADS, count_calls

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Comparison:
    vmesh_ms: float
    jax_ms: float
    same_values: bool


def measure_jax(name: str, folder: Path) -> tuple[float, list[Array]]:
    path = folder / "jax.npz"
    command = [sys.executable, str(HERE / "measure_jax.py"), name, str(path)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    with np.load(path) as results:
        return float(done.stdout), list(results.values())


def agree(got: Array, want: Array) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    # Sums in another order differ by an amount that follows the typical element, not each one.
    return np.allclose(got, want, rtol=1e-3, atol=1e-3 * np.abs(want).mean())


def compare(name: str, rounds: int, folder: Path) -> Comparison:
    workload = WORKLOADS[name]
    inputs = _tools.save_arrays(folder, workload.make_inputs())
    outputs = [folder / f"out{position}.npy" for position in range(workload.num_results)]

    def run_vmesh(calls: int) -> _tools.Run:
        return _tools.run_files(HERE / f"{name}.mlir", inputs, outputs, "--repeat", str(calls))

    calls = count_calls(run_vmesh(3).median_ms)
    vmesh_times, jax_times, same_values = [], [], True
    for _ in range(rounds):
        ours = run_vmesh(calls)
        jax_ms, theirs = measure_jax(name, folder)
        vmesh_times.append(ours.median_ms)
        jax_times.append(jax_ms)
        same_values &= all(agree(*pair) for pair in zip(ours.results, theirs, strict=True))
    return Comparison(min(vmesh_times), min(jax_times), same_values)


def cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.is_file() else ""
    found = re.search(r"^model name\s*: (.*)", text, re.MULTILINE)
    return found[1] if found else platform.machine()


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(WORKLOADS)}")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each takes (3)")
    options = parser.parse_args()
    for name in options.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload '{name}'; choose from {', '.join(WORKLOADS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(f"{cpu_name()}, {RANKS} ranks, best median of {options.rounds} rounds\n")
    print(f"{'workload':22}{'vmesh ms':>10}{'JAX ms':>10}{'vmesh/JAX':>11}  values", flush=True)
    all_same = True
    for name in options.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory(prefix="vmesh-") as scratch:
            row = compare(name, options.rounds, Path(scratch))
        times = f"{row.vmesh_ms:10.2f}{row.jax_ms:10.2f}{row.vmesh_ms / row.jax_ms:11.2f}"
        print(f"{name:22}{times}  {'agree' if row.same_values else 'DIFFER'}", flush=True)
        all_same &= row.same_values
    return 0 if all_same else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except _tools.ToolError as error:
        sys.exit(str(error))
