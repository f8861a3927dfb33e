"""Writes Released/VERSION/every_op.tar.xz: store_release.py VERSION

It holds enough of the drawn programs to use every op. Each has its module as text, as bytecode,
as the bytecode of one rank's program and as a library for any x86-64, and the expected results.
"""

import contextlib
import re
import sys
import tarfile
import tempfile
from pathlib import Path

from processes import BIN, run
from stored_libraries import compile_library
from stored_programs import draw


def choose(cases):
    ops = {c: set(re.findall(r"\b[a-z]+\.[a-z_]+", (c / "p.mlir").read_text())) for c in cases}
    missing = set().union(*ops.values())
    while missing:
        best = max(cases, key=lambda case: len(ops[case] & missing))
        missing -= ops[best]
        yield best


def as_anyones(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(version):
    path = Path(__file__).resolve().with_name("Released") / version / "every_op.tar.xz"
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        tarfile.open(path, "x:xz") as archive,
    ):
        for case in choose(draw(Path("programs"), 300, "--exhaustive")):
            compile_library(case)
            convert = [BIN / "vmesh-opt", case / "p.mlir", "--emit-bytecode"]
            run(*convert, "-o", case / "p.mlirbc")
            run(*convert, "--vmesh-to-spmd=fallback=ignore", "-o", case / "p.spmd.mlirbc")
            # The library must not look for the runtime in this checkout.
            library, here = case / "libprogram.so", f":{BIN.parent}/lib".encode()
            library.write_bytes(library.read_bytes().replace(here, bytes(len(here))))
            archive.add(case, case.name, filter=as_anyones)


if __name__ == "__main__":
    main(sys.argv[1])
