"""Where things are in the repository and in its build."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
ADDRESS_BUILD, THREAD_BUILD = ROOT / "build-address", ROOT / "build-thread"
RUFF = Path(sys.executable).with_name("ruff")
LINT_IMPORTS = Path(sys.executable).with_name("lint-imports")


def c_family_sources() -> list[Path]:
    """Every C and C++ source and header, those of the tests included."""
    folders = ("bench", "cmake", "examples", "include", "lib", "python", "test", "tools")
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return sorted(path for path in paths if path.suffix in (".c", ".cpp", ".h"))
