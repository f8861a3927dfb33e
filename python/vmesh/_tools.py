"""Runs vmesh-run and vmesh-opt on NumPy arrays.

The tools are taken from the folder that VMESH_BIN_DIR names, or else from this checkout's build.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Far more than any run needs. It turns a deadlock into a failure.
_TIMEOUT_SECONDS = 120


class ToolError(Exception):
    """A tool ended with a status other than zero."""

    def __init__(self, tool: str, status: int, stderr: str) -> None:
        super().__init__(f"{tool} ended with status {status}:\n{stderr}")
        self.status = status
        self.stderr = stderr


@dataclass(frozen=True)
class Run:
    results: list[Array]
    stdout: str
    stderr: str

    @property
    def median_ms(self) -> float:
        """The time of a call, in a run with --repeat."""
        found = re.search(r"^median ([\d.]+) ms", self.stdout, re.MULTILINE)
        if not found:
            raise ValueError(f"vmesh-run printed no time:\n{self.stdout}")
        return float(found[1])


def _invoke(
    tool: str, arguments: Sequence[str | Path], stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    folder = os.environ.get("VMESH_BIN_DIR") or Path(__file__).resolve().parents[2] / "build/bin"
    done = subprocess.run(
        [Path(folder, tool), *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
    if done.returncode:
        raise ToolError(tool, done.returncode, done.stderr)
    return done


def opt(text: str, *flags: str) -> str:
    """The module that vmesh-opt makes of `text`."""
    return _invoke("vmesh-opt", flags, text).stdout


def save_arrays(folder: Path, arrays: Iterable[Array]) -> list[Path]:
    paths = []
    for position, array in enumerate(arrays):
        paths.append(folder / f"in{position}.npy")
        np.save(paths[-1], array)
    return paths


def run_files(program: Path, inputs: Sequence[Path], outputs: Sequence[Path], *flags: str) -> Run:
    """Runs a program on .npy files."""
    arguments: list[str | Path] = [program, *flags]
    for path in inputs:
        arguments += ["--input", path]
    for path in outputs:
        arguments += ["--output", path]
    done = _invoke("vmesh-run", arguments)
    return Run([np.load(path) for path in outputs], done.stdout, done.stderr)


def run(program: str | Path, inputs: Iterable[Array], num_results: int, *flags: str) -> Run:
    """Runs a program, given as its text or its path, on global arrays."""
    with tempfile.TemporaryDirectory(prefix="vmesh-") as scratch:
        folder = Path(scratch)
        if isinstance(program, str):
            text, program = program, folder / "p.mlir"
            program.write_text(text)
        outputs = [folder / f"out{position}.npy" for position in range(num_results)]
        return run_files(program, save_arrays(folder, inputs), outputs, *flags)
