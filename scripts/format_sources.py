"""Formats the C, C++ and Python sources in place. Run it as `./dev format`."""

import subprocess

from tree import ROOT, RUFF, c_family_sources

if __name__ == "__main__":
    subprocess.run(["clang-format-22", "-i", *c_family_sources()], check=True)
    subprocess.run([RUFF, "check", "--quiet", "--select", "I", "--fix"], cwd=ROOT, check=True)
    subprocess.run([RUFF, "format", "--quiet"], cwd=ROOT, check=True)
