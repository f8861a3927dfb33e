"""Installs vmesh in an empty environment outside the checkout, and uses each part of it there.

python scripts/check_install.py dist/vmesh-*.whl
python scripts/check_install.py git+file://$PWD [MORE ARGUMENTS OF PIP]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tree import ROOT

EMBEDDING = """
import pathlib, subprocess, numpy as np, vmesh

rng = np.random.default_rng(0)
ids, tables = rng.integers(100, size=(6, 16)), rng.standard_normal((6, 100, 32), np.float32)
expected = np.stack([table[row] for table, row in zip(tables, ids)])
(out,) = vmesh.compile(pathlib.Path("embedding.mlir"))(ids, tables)
np.testing.assert_array_equal(out.full(), expected)
print(out)

np.save("ids.npy", ids)
np.save("tables.npy", tables)
subprocess.run("vmesh-opt embedding.mlir --vmesh-to-spmd -o spmd.mlir && "
               "vmesh-run spmd.mlir --input ids.npy --input tables.npy --output out.npy && "
               "vmesh-compile embedding.mlir -o libembedding.so && "
               "vmesh-lsp-server --help > /dev/null", shell=True, check=True)
np.testing.assert_array_equal(np.load("out.npy"), expected)
"""


def _check_needs_no_llvm(package: Path) -> None:
    for binary in [*package.rglob("*.so*"), *(package / "bin").iterdir()]:
        needs = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
        if any(word in needs for word in ("libLLVM", "libMLIR", str(ROOT), "not found")):
            sys.exit(f"{binary.name} is not self-contained:\n{needs}")


def main() -> None:
    arguments = [str(Path(word).resolve()) if word.endswith(".whl") else word for word in sys.argv]
    with tempfile.TemporaryDirectory(prefix="vmesh-install-") as scratch:
        folder = Path(scratch)
        venv.create(folder / "venv", with_pip=True)
        python = folder / "venv/bin/python"
        settings = {
            **os.environ,
            "PATH": f"{python.parent}:{os.environ['PATH']}",
            "PYTHONPATH": "",
            "VMESH_CACHE_DIR": str(folder / "cache"),
        }
        shutil.copy(ROOT / "examples/embedding.mlir", folder)
        install = ["-m", "pip", "install", "--quiet", "--no-cache-dir", *arguments[1:]]
        for command in install, ["-c", EMBEDDING]:
            if subprocess.run([python, *command], cwd=folder, env=settings).returncode:
                sys.exit(f"FAILED: {arguments[1]}")
        _check_needs_no_llvm(next(folder.glob("venv/lib/*/site-packages/vmesh")))
    print(f"passed: {arguments[1]}")


if __name__ == "__main__":
    main()
