"""Runs clang-tidy on the sources that have changed since they last passed.

Walking MLIR's headers takes ten times as long as any source of ours, so the sources of a folder are
checked as one unit. Those whose file-local names clash with the others' make a second unit.

A pass is remembered under a hash of all that could change the verdict: the source, the project's
headers that it reaches (generated ones too), its compile command, the checks and the version of
clang-tidy.

    python scripts/clang_tidy.py [SOURCE ...]
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tree import BUILD, ROOT, c_family_sources

CLANG_TIDY = "clang-tidy-22"
PASSED = ROOT / ".cache" / "clang-tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
# These include a header that vmesh-compile writes. The tests build them with warnings as errors.
NEED_A_LIBRARY = {"moments.c", "call_ends.c"}
# The tests and the benchmark compile their C files themselves, so CMake has no command for those.
C_FLAGS = ["-std=c11", f"-I{ROOT / 'include'}"]
# Nor has it one for the stand-ins of a build without CUDA, or for the kernels that it embeds.
FLAGS_BY_FOLDER = {
    "Absent": [f"-I{ROOT / 'include'}"],
    "Kernels": ["--target=nvptx64-nvidia-cuda", "-march=sm_75", "-ffreestanding"],
}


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


@dataclass(frozen=True)
class _Source:
    path: Path
    flags: tuple[str, ...]
    fingerprint: str

    @property
    def record(self) -> Path:
        return PASSED / f"{self.path.relative_to(ROOT)}.sha256"


def _describe(path: Path) -> _Source:
    if path.suffix == ".c":
        return _Source(path, tuple(C_FLAGS), _fingerprint(path, " ".join(C_FLAGS)))
    if path not in _compile_commands():
        flags = ["-std=c++20", *FLAGS_BY_FOLDER[path.parent.name]]
    else:
        words = shlex.split(_compile_commands()[path])
        flags = words[1 : words.index("-o")]
    return _Source(path, tuple(flags), _fingerprint(path, " ".join(flags)))


def _check(sources: list[_Source]) -> bool:
    first = sources[0]
    with tempfile.TemporaryDirectory() as scratch:
        unit = Path(scratch, "unit.cpp")
        unit.write_text("".join(f'#include "{x.path}" // NOLINT\n' for x in sources))
        command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        command.append("--extra-arg=-ferror-limit=0")
        command += [str(unit if len(sources) > 1 else first.path), "--", *first.flags]
        done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True)
    name = (first.path.parent if len(sources) > 1 else first.path).relative_to(ROOT)
    clashing = re.findall(r"^(/[^:]+):.*\[clang-diagnostic-error]", done.stdout, re.MULTILINE)
    if clashing and len(sources) > 1:
        apart = [x for x in sources[1:] if str(x.path) in clashing] or sources[len(sources) // 2 :]
        print(f"clang-tidy {name}: names clash in", *(x.path.name for x in apart), flush=True)
        verdicts = [_check(part) for part in ([x for x in sources if x not in apart], apart)]
        return all(verdicts)
    if done.returncode:
        print(f"clang-tidy {name}: failed\n{done.stdout}{done.stderr}", flush=True)
        return False
    print(f"clang-tidy {name}", flush=True)
    for source in sources:
        source.record.parent.mkdir(parents=True, exist_ok=True)
        source.record.write_text(source.fingerprint)
    return True


def check(paths: list[Path]) -> bool:
    """Whether all pass. A header is checked through the sources that include it."""
    units: dict[object, list[_Source]] = {}
    verdicts = []
    for path in paths:
        if path.suffix == ".h" or path.name in NEED_A_LIBRARY:
            continue
        has_flags = path.suffix == ".c" or path.parent.name in FLAGS_BY_FOLDER
        if not has_flags and path not in _compile_commands():
            print(f"{path.relative_to(ROOT)}: no CMake target compiles this file", flush=True)
            verdicts.append(False)
            continue
        source = _describe(path)
        if not source.record.is_file() or source.record.read_text() != source.fingerprint:
            key = path if path.suffix == ".c" else (path.parent, source.flags)
            units.setdefault(key, []).append(source)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts += pool.map(_check, sorted(units.values(), key=len, reverse=True))
    return all(verdicts)


if __name__ == "__main__":
    named = [Path(argument).resolve() for argument in sys.argv[1:]]
    sys.exit(0 if check(named or c_family_sources()) else 1)
