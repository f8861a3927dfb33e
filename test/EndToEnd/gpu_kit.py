"""Builds the GPU kit. Run it as `./dev gpu-kit`. test/Kit/Case.h describes a case's folder."""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from programs import ROOT, element_of, example
from test_examples import EXAMPLES
from vmesh import _tools

BIN = ROOT / "build/bin"
MOST_BYTES = 60 << 20
DRAWN_PROGRAMS = 100
SEED = 7


@dataclass
class Workload:
    """A module whose leading dim is stretched until a call dwarfs the time of starting it."""

    source: str
    batch: int
    stretched: int
    index_bounds: list
    # For one index of the leading dim: the least traffic, or each (rows, columns, depth) product.
    bytes: int = 0
    products: list = field(default_factory=list)
    num_results: int = 1
    element: str = "f32"
    atol: float = 1e-4

    def text(self, batch, ranks):
        text = (ROOT / self.source).read_text().replace(f"<{self.batch}x", f"<{batch}x")
        return text.replace("<x = 2>", f"<x = {ranks}>").replace("xf32", f"x{self.element}")

    def describe(self, batch):
        rtol = 1e-2 if self.element == "f16" else 1e-3
        return [
            *[f"result {self.element} {self.atol} {rtol}"] * self.num_results,
            *(f"argument {bound}" for bound in self.index_bounds),
            *(f"matmul {self.element} {batch * m} {n} {k}" for m, n, k in self.products),
            f"bytes {batch * self.bytes}",
        ]


MATMUL = partial(Workload, "test/Kit/Inputs/matmul.mlir", 512, 8192, [0, 0], 0, [(1, 4096, 4096)])
WORKLOADS = {
    "embedding": Workload(
        "test/Kit/Inputs/embedding.mlir", 32, 512, [4096, 0], 2048 * (8 + 2 * 128 * 4)
    ),
    "index_add": Workload(
        "test/Kit/Inputs/index_add.mlir",
        32,
        512,
        [0, 2048, 0],
        2 * 2048 * 128 * 4 + 1024 * (8 + 128 * 4),
    ),
    "var_mean": Workload(
        "test/Kit/Inputs/var_mean.mlir", 256, 8192, [0], 32768 * 4, [], 2, atol=1e-6
    ),
    "softmax": Workload("test/Kit/Inputs/softmax.mlir", 256, 32768, [0], 2 * 4096 * 4, atol=0),
    "tensor_parallel_mlp": Workload(
        "test/Kit/Inputs/tensor_parallel_mlp.mlir",
        32,
        256,
        [0] * 3,
        0,
        [(64, 2048, 512), (64, 512, 2048)],
    ),
    "matmul_f32": MATMUL(),
    "matmul_f16": MATMUL(element="f16", atol=1e-2),
}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


class Kit:
    def __init__(self, folder, target):
        self.folder, self.target = folder, target
        folder.mkdir(parents=True)
        runner = "vmesh-kit-emulated" if target == "cuda-emulated" else "vmesh-kit"
        shutil.copy(BIN / runner, folder / "run")
        shutil.copy(next(BIN.parent.glob("lib*/libvmesh_runtime.so.1")), folder)
        shutil.copy(ROOT / "docs/gpu-kit.md", folder / "README.md")

    def compile(self, case, name="program", target=None, *flags):
        """The host's code is for any x86-64, since the kit runs on another machine."""
        run(
            *(BIN / "vmesh-compile", case / "p.mlir", "-o", case / f"lib{name}.so"),
            *("--name=program", f"--header={os.devnull}", "--fallback=ignore", "--cpu=x86-64"),
            *(f"--target={target or self.target}", *flags),
        )

    def new_case(self, name, text, lines):
        case = self.folder / name
        case.mkdir(parents=True)
        (case / "p.mlir").write_text(text)
        (case / "case.txt").write_text("".join(f"{line}\n" for line in lines))
        return case

    def add_example(self, name, mesh):
        text, inputs = example(name, mesh), EXAMPLES[name].inputs
        flags = ("--target", "reference", "--seed", str(SEED))
        results = _tools.run(text, inputs, EXAMPLES[name].num_results, *flags).results
        kinds = [element_of(result) if result.dtype.kind == "f" else "bits" for result in results]
        lines = [f"seed {SEED}", *(f"result {kind} 2e-4 2e-4" for kind in kinds)]
        case = self.new_case("tests/{}-{}x{}".format(name, *mesh), text, lines)
        for stem, arrays in (("argument", inputs), ("result", results)):
            for position, array in enumerate(arrays):
                array.tofile(case / f"{stem}{position}.bin")
        self.compile(case)

    def draw(self, count, *flags):
        """Writes programs of the property test, and returns the jobs that compile them."""
        run(BIN / "vmesh-unittests", f"--export={self.folder}/tests", f"--programs={count}", *flags)
        return [partial(self.add_drawn, case) for case in sorted(self.folder.glob("tests/drawn-*"))]

    def add_drawn(self, case):
        source, body = Path(__file__).with_name("reverse.c"), case / "reverse.o"
        flags = []
        if b"reverse" in (case / "p.mlir").read_bytes():
            compiler = shutil.which("clang-22") or "cc"
            run(compiler, "-c", "-fPIC", "-I", ROOT / "include", source, "-o", body)
            flags.append(f"--library={body}")
        self.compile(case, "program", None, *flags)
        body.unlink(missing_ok=True)

    def add_workload(self, name, ranks, batch=None):
        workload = WORKLOADS[name]
        batch = batch or workload.stretched
        text = workload.text(batch, ranks)
        case = self.new_case(f"workloads/{name}-{ranks}", text, workload.describe(batch))
        self.compile(case)
        self.compile(case, "host", "cpu")

    def size(self):
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())


def build(folder, target):
    """The kit is made beside `folder`, and takes its place once it is whole."""
    scratch = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    kit = Kit(scratch, target)
    jobs = kit.draw(DRAWN_PROGRAMS, "--exhaustive")
    for name, case in EXAMPLES.items():
        jobs += [partial(kit.add_example, name, mesh) for mesh in case.meshes]
    jobs += [partial(kit.add_workload, name, ranks) for name in WORKLOADS for ranks in (1, 2)]
    print(f"Compiling {len(jobs)} programs for {target}", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda job: job(), jobs))
    size = kit.size()
    if size >= MOST_BYTES:
        raise RuntimeError(f"the kit takes {size >> 20} MiB, and must stay under 60")
    shutil.rmtree(folder, ignore_errors=True)
    scratch.rename(folder)
    print(f"{folder} takes {size / 2**20:.1f} MiB. Copy it to the machine, and start its ./run")


def main():
    parser = argparse.ArgumentParser(prog="./dev gpu-kit")
    parser.add_argument("--target", choices=["cuda", "cuda-emulated", "cpu"], default="cuda")
    target = parser.parse_args().target
    try:
        build(ROOT / "build" / ("gpu-kit" if target == "cuda" else f"gpu-kit-{target}"), target)
    except (RuntimeError, _tools.ToolError) as error:
        sys.exit(f"gpu-kit: {error}")


if __name__ == "__main__":
    main()
