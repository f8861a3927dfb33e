"""The checks of `./dev lint`. Each prints what it finds, and returns whether it passed."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import clang_tidy
import layers
import private_names
from tree import BUILD, LINT_IMPORTS, ROOT, RUFF, c_family_sources


def _succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def _imports_keep_to_layers() -> bool:
    # From there it finds the package of this checkout, whichever one is installed.
    command: list[str | Path] = [LINT_IMPORTS, "--no-cache", ROOT / "pyproject.toml"]
    done = subprocess.run(command, cwd=ROOT / "python", stdout=subprocess.PIPE, text=True)
    if done.returncode:
        print(done.stdout)
    return done.returncode == 0


def _docs_are_current() -> bool:
    pages = sorted((BUILD / "include/vmesh/docs").glob("*.md"))
    if not pages:
        print("The target vmesh-docs made no pages")
        return False
    current = True
    for page in pages:
        copy = ROOT / "docs/dialects" / page.name
        if not copy.is_file() or copy.read_bytes() != page.read_bytes():
            print(f"{copy.relative_to(ROOT)} does not match the op definitions; run ./dev docs")
            current = False
    return current


LINTERS: dict[str, Callable[[], bool]] = {
    "clang-format": lambda: _succeeds("clang-format-22", "-n", "-Werror", *c_family_sources()),
    "ruff-check": lambda: _succeeds(RUFF, "check", "--quiet"),
    "ruff-format": lambda: _succeeds(RUFF, "format", "--quiet", "--diff"),
    "mypy": lambda: _succeeds(sys.executable, "-m", "mypy", "--no-error-summary"),
    "shellcheck": lambda: _succeeds("shellcheck", "-x", "-a", "dev", ".ci/run", "kit/run"),
    "layers": layers.check,
    "python-layers": _imports_keep_to_layers,
    "private-names": private_names.check,
    "docs": _docs_are_current,
    "clang-tidy": lambda: clang_tidy.check(c_family_sources()),
}
