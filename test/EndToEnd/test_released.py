"""What a release read or wrote still runs. The files in Released/ are never edited.

Each release adds a folder. It has the examples as text, as bytecode, and as the bytecode of one
rank's program, and the archive that store_release.py writes.
"""

import platform
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpu_kit import Kit
from processes import finish
from test_examples import EXAMPLES

STORED = sorted(Path(__file__).parent.glob("Released/*/*.mlir*"))
ARCHIVES = sorted(Path(__file__).parent.glob("Released/*/every_op.tar.xz"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_module_runs(path):
    EXAMPLES[path.name.split(".")[0]].run(path)


@pytest.mark.unsanitized
@pytest.mark.skipif(platform.machine() != "x86_64", reason="a kit is for x86-64")
@pytest.mark.parametrize("form", ["libprogram.so", "p.mlir", "p.mlirbc", "p.spmd.mlirbc"])
@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.parent.name)
def test_every_op_gives_its_stored_results(path, form, tmp_path):
    kit = Kit(tmp_path / "kit", "cpu")
    with tarfile.open(path) as archive:
        archive.extractall(kit.folder / "tests", filter="data")
    cases = list(kit.folder.glob("tests/*"))

    def compile_again(case):
        (case / "libprogram.so").unlink()
        shutil.move(case / form, case / "p.mlir")
        kit.add_drawn(case)

    if form != "libprogram.so":
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(compile_again, cases))
    done = finish([kit.folder / "run"])
    assert done.stdout.endswith(f"\n{len(cases)} passed, 0 failed\n"), done.stdout
