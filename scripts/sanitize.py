"""Runs the tests on the builds with sanitizers. Run it as `./dev sanitize`."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from run_tests import LIT
from tree import ADDRESS_BUILD, ROOT, THREAD_BUILD

# LLVM's allocator poisons memory in the code that it inlines into ours, and upstream's libraries
# then use it with no ASan to unpoison it. An abort cannot pass for a refusal, as status 1 would.
SETTINGS = {
    "ASAN_OPTIONS": "allow_user_poisoning=0:allocator_may_return_null=1:abort_on_error=1",
    "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1",
    "TSAN_OPTIONS": "halt_on_error=1",
    "PATH": f"{os.environ['PATH']}:{Path(LIT).parent}",
}
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-n", "2", "-m", "not unsanitized"]


def _succeeds(*command: str | Path, **variables: str) -> bool:
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, **SETTINGS, **variables})
    return done.returncode == 0


def _test_python() -> bool:
    folder = ADDRESS_BUILD / "python"
    skipped = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "python/vmesh", folder / "vmesh", ignore=skipped, dirs_exist_ok=True)
    [runtime] = Path(LIT).parents[1].glob(f"lib/clang/*/lib/*/*rt.asan-{os.uname().machine}.so")
    return _succeeds(
        *PYTEST,
        "test/Python",
        PYTHONPATH=str(folder),
        VMESH_BIN_DIR=str(ADDRESS_BUILD / "bin"),
        # ASan must find the C++ library at its start, or no exception can be thrown.
        LD_PRELOAD=f"{runtime} libstdc++.so.6",
        # The interpreter does not free all its memory.
        LSAN_OPTIONS="detect_leaks=0",
    )


SUITES: dict[str, Callable[[], bool]] = {
    "lit": lambda: _succeeds(LIT, "-sv", ADDRESS_BUILD / "test"),
    "unit": lambda: _succeeds(ADDRESS_BUILD / "bin/vmesh-unittests", "--gtest_brief=1"),
    "tools": lambda: _succeeds(*PYTEST, "test/EndToEnd", VMESH_BIN_DIR=str(ADDRESS_BUILD / "bin")),
    "python": _test_python,
    "thread": lambda: _succeeds(THREAD_BUILD / "bin/vmesh-runtime-tests", "--gtest_brief=1"),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev sanitize")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    names = parser.parse_args().suites or list(SUITES)
    if unknown := set(names) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}")
    failed = []
    for name in names:
        print(f"== {name}", flush=True)
        if not SUITES[name]():
            failed.append(name)
    print(f"FAILED {', '.join(failed)}" if failed else "The sanitizers found nothing")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
