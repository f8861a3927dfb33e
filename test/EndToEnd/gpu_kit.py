"""Builds the GPU kit around a wheel of vmesh. Run it as `./dev gpu-kit`."""

import io
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from processes import run
from programs import ROOT
from stored_programs import draw, store_example
from test_examples import EXAMPLES
from vmesh import _tools

MOST_MEBIBYTES = 50
DRAWN_PROGRAMS = 100
# The tests of tensors on a GPU may use any of the last three.
SOURCES = ["kit", "pyproject.toml", "test/conftest.py", "test/Python/torch", "bench", "examples"]
# Opacus also needs SciPy and opt_einsum, which come with JAX.
PACKAGES = ["opacus", "pytest", "iniconfig", "packaging", "pluggy", "pygments"]


def copy_sources(kit):
    for name in SOURCES:
        (kit / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, kit / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, kit / name)
    (kit / "kit/run").rename(kit / "run")
    (kit / "packed").mkdir()


def pack_programs(programs, kit):
    with tarfile.open(kit / "packed/programs.tar.xz", "w:xz") as archive:
        archive.add(programs, "programs")


def pack_wheel(wheel, kit):
    """xz does far better than the wheel's own compression, once that is undone."""
    plain = io.BytesIO()
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(plain, "w") as copy:
        for member in source.infolist():
            copy.writestr(member, source.read(member), zipfile.ZIP_STORED)
    filters = [
        {"id": lzma.FILTER_X86},
        {"id": lzma.FILTER_LZMA2, "preset": 4, "dict_size": 1 << 25},
    ]
    packed = lzma.compress(plain.getvalue(), filters=filters)
    (kit / f"packed/{wheel.name}.xz").write_bytes(packed)


def download_packages(kit):
    pins = dict(re.findall(r"(\S+)(==\S+)", (ROOT / "requirements-dev.txt").read_text()))
    flags = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", "--dest", kit / "packed"]
    run(sys.executable, "-m", "pip", "download", *flags, *(x + pins.get(x, "") for x in PACKAGES))


def build(wheel, folder):
    """The kit is made beside `folder`, and takes its place once it is whole."""
    if not wheel.name.endswith("-cp312-abi3-linux_x86_64.whl"):
        raise RuntimeError(
            f"{wheel.name} would not load on Python 3.12 on x86-64; build it on such a processor, "
            "with python3.12 or micromamba on the PATH"
        )
    kit = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(kit, ignore_errors=True)
    copy_sources(kit)
    download_packages(kit)
    with tempfile.TemporaryDirectory() as programs:
        draw(Path(programs), DRAWN_PROGRAMS, "--exhaustive")
        for name, example in EXAMPLES.items():
            for mesh in example.meshes:
                store_example(Path(programs), name, mesh)
        pack_programs(programs, kit)
    pack_wheel(wheel, kit)
    size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file()) / 2**20
    if size > MOST_MEBIBYTES:
        raise RuntimeError(f"the kit takes {size:.1f} MiB, and may take {MOST_MEBIBYTES}")
    shutil.rmtree(folder, ignore_errors=True)
    kit.rename(folder)
    print(f"{folder} takes {size:.1f} MiB. Copy it to the machine, and start its ./run")


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]), ROOT / "build/gpu-kit")
    except (RuntimeError, _tools.ToolError) as error:
        sys.exit(f"gpu-kit: {error}")
