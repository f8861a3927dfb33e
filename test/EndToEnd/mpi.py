"""Starts programs under mpirun."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from processes import BIN, finish

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
# These spare each start the search for fast networks, and each failure a second of waiting.
QUICK = ["--mca", "pml", "ob1", "--mca", "odls_base_sigkill_timeout", "0"]

needs_mpi = pytest.mark.skipif(
    not shutil.which("mpirun") or not list(BIN.parent.glob("lib*/libvmesh_mpi.so")),
    reason="this build has no MPI",
)


class Job:
    """A module and its files in a folder, and the vmesh-run command for them."""

    def __init__(self, folder: Path, text, inputs, num_outputs):
        self.folder = folder
        (folder / "p.mlir").write_text(text)
        self.command = [BIN / "vmesh-run", folder / "p.mlir", "--comm", "mpi"]
        for position, array in enumerate(inputs):
            np.save(folder / f"in{position}.npy", array)
            self.command += ["--input", folder / f"in{position}.npy"]
        self.outputs = [folder / f"out{position}.npy" for position in range(num_outputs)]
        for path in self.outputs:
            self.command += ["--output", path]
        self.files_before = self.files()

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def run(self, ranks, *flags):
        return finish([*MPIRUN, *QUICK, "-n", ranks, *self.command, *flags])

    def results(self, done):
        assert done.returncode == 0, done.stderr
        return [np.load(path) for path in self.outputs]

    def refusal(self, done):
        """The one error of a run that left no file behind."""
        assert done.returncode == 1, done.stderr
        assert self.files() == self.files_before
        [error] = [line for line in done.stderr.splitlines() if "error: " in line]
        return error
