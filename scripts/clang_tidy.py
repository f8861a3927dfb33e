"""Runs clang-tidy on the sources that have changed since they last passed.

A file takes seconds, so a pass is remembered under a hash of all that could change the verdict: the
source, the project's headers that it reaches (generated ones too), its compile command, the checks
and the version of clang-tidy.

    python scripts/clang_tidy.py [SOURCE ...]
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tree import BUILD, ROOT, c_family_sources

CLANG_TIDY = "clang-tidy-22"
PASSED = ROOT / ".cache" / "clang-tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
# The tests compile their C files themselves, so CMake has no command for those.
# These include a header that vmesh-compile writes. The tests build them with warnings as errors.
NEED_A_LIBRARY = {"moments.c", "call_ends.c"}
C_FLAGS = ["-std=c11", f"-I{ROOT / 'include'}"]


@functools.cache
def _compile_commands() -> dict[Path, str]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return {Path(entry["file"]).resolve(): entry["command"] for entry in entries}


@functools.cache
def _settings() -> bytes:
    version = subprocess.run([CLANG_TIDY, "--version"], capture_output=True, check=True).stdout
    return version + (ROOT / ".clang-tidy").read_bytes()


def _files_reached(source: Path, command: str) -> list[Path]:
    folders = [Path(folder).resolve() for folder in re.findall(r" -(?:I|isystem )(\S+)", command)]
    own_folders = [folder for folder in folders if folder.is_relative_to(ROOT)]
    reached = [source]
    for path in reached:
        for name in INCLUDE.findall(path.read_bytes()):
            for folder in (path.parent, *own_folders):
                header = (folder / name.decode()).resolve()
                if header.is_file() and header not in reached:
                    reached.append(header)
    return reached


def _fingerprint(source: Path, command: str) -> str:
    digest = hashlib.sha256(_settings() + command.replace(str(ROOT), "").encode())
    for path in _files_reached(source, command):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _check(source: Path) -> bool:
    name = source.relative_to(ROOT)
    if source.suffix == ".c":
        command, flags = " ".join(C_FLAGS), ["--", *C_FLAGS]
    elif source in _compile_commands():
        command, flags = _compile_commands()[source], ["-p", str(BUILD)]
    else:
        print(f"{name}: no CMake target compiles this file", flush=True)
        return False

    record, fingerprint = PASSED / f"{name}.sha256", _fingerprint(source, command)
    if record.is_file() and record.read_text() == fingerprint:
        return True
    done = subprocess.run([CLANG_TIDY, "--quiet", source, *flags], capture_output=True, text=True)
    if done.returncode:
        print(f"clang-tidy {name}: failed\n{done.stdout}{done.stderr}", flush=True)
        return False
    print(f"clang-tidy {name}", flush=True)
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text(fingerprint)
    return True


def check(sources: list[Path]) -> bool:
    """Whether all pass. A header is checked through the sources that include it."""
    units = [path for path in sources if path.suffix != ".h" and path.name not in NEED_A_LIBRARY]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(_check, units))
    return all(verdicts)


if __name__ == "__main__":
    named = [Path(argument).resolve() for argument in sys.argv[1:]]
    sys.exit(0 if check(named or c_family_sources()) else 1)
