"""Runs the fuzzer on inputs that start from the tests' own. Run it as `./dev fuzz`.

Each target keeps what it has learnt in build-address/fuzz/TARGET, and goes on from there next time.
"""

import argparse
import hashlib
import io
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sanitize import SETTINGS
from tree import ADDRESS_BUILD, ROOT

BIN = ADDRESS_BUILD / "bin"
ENVIRONMENT = {**os.environ, **SETTINGS}
MOST_BYTES = 6000


def _draw_files() -> Iterator[bytes]:
    arrays: list[Any] = [np.zeros((0, 3)), np.array(True), np.ones((2, 3), ">f4", order="F")]
    for array in [*arrays, np.arange(3), np.ones(2, np.complex64)]:
        for version in (1, 0), (2, 0), (3, 0):
            np.lib.format.write_array(file := io.BytesIO(), array, version)
            yield file.getvalue()
        for save in np.savez, np.savez_compressed:
            save(file := io.BytesIO(), x=array, y=array)
            yield file.getvalue()
        yield safetensors.numpy.save({"x": array.copy(), "y": np.ones(1)}, {"format": "np"})
    # The stored type of (donated 5xf32 [shard(0)]) -> the same, on 4 ranks.
    yield bytes([1, 1, 4, 0, 1, 11, 1, 5, 1, 0, 1, 1, 11, 1, 5, 1, 0, 1])


def _draw_modules() -> Iterator[bytes]:
    for path in sorted([*ROOT.glob("test/**/*.mlir"), *ROOT.glob("examples/*.mlir")]):
        for part in path.read_bytes().split(b"// -----"):
            yield re.sub(rb"\s*//.*", b"", part).strip()
    for path in ROOT.glob("examples/*.mlir"):
        command: list[str | Path] = [BIN / "vmesh-opt", path, "--vmesh-to-spmd=fallback=ignore"]
        yield subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory() as drawn:
        command = [BIN / "vmesh-unittests", f"--export={drawn}", "--programs=300", "--exhaustive"]
        subprocess.run(command, env=ENVIRONMENT, check=True)
        yield from (path.read_bytes() for path in Path(drawn).glob("*/p.mlir"))


SEEDS = {"passes": _draw_modules, "parser": _draw_modules, "files": _draw_files}


def fuzz(target: str, seconds: int) -> bool:
    folder = ADDRESS_BUILD / "fuzz" / target
    if not folder.exists():
        seeds = [seed for seed in SEEDS[target]() if len(seed) <= MOST_BYTES]
        folder.mkdir(parents=True)
        for seed in seeds:
            (folder / hashlib.sha256(seed).hexdigest()).write_bytes(seed)
    command: list[str | Path] = [BIN / "vmesh-fuzz", f"--target={target}", folder]
    command += [f"-max_total_time={seconds}", f"-max_len={MOST_BYTES}", "-timeout=60"]
    command += [f"-artifact_prefix={folder}-", "-mutate_depth=3", "-rss_limit_mb=4096"]
    log = folder.with_suffix(".log")
    with log.open("w") as output:
        done = subprocess.run(command, env=ENVIRONMENT, stdout=output, stderr=output)
    last = log.read_text(errors="replace").splitlines()[-1]
    print(f"{target}: FAILED, see {log}" if done.returncode else f"{target}: {last}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(SEEDS)}")
    parser.add_argument("--seconds", type=int, default=1200, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(SEEDS):
        parser.error(f"there is no target {', '.join(unknown)}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(
            pool.map(lambda name: fuzz(name, options.seconds), options.targets or SEEDS)
        )
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
