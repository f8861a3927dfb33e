"""What a release read or wrote still runs. The files in Released/ are never edited.

Each release adds a folder. It has the examples as text, as bytecode, and as the bytecode of one
rank's program, and the archive that store_release.py writes.
"""

import platform
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kit.stored import Stored
from stored_libraries import call_library, compile_library
from test_examples import EXAMPLES

STORED = sorted(Path(__file__).parent.glob("Released/*/*.mlir*"))
ARCHIVES = sorted(Path(__file__).parent.glob("Released/*/every_op.tar.xz"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_module_runs(path):
    EXAMPLES[path.name.split(".")[0]].run(path)


@pytest.mark.unsanitized
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the libraries are for x86-64")
@pytest.mark.parametrize("form", ["libprogram.so", "p.mlir", "p.mlirbc", "p.spmd.mlirbc"])
@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.parent.name)
def test_every_op_gives_its_stored_results(path, form, tmp_path):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    cases = sorted(tmp_path.iterdir())
    assert cases

    if form != "libprogram.so":
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda case: compile_library(case, form), cases))
    for case in cases:
        stored = Stored(case)
        stored.compare(call_library(case / "libprogram.so", stored.read_argument, stored.seed))
