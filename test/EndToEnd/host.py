"""What the CPU that runs the tests can do."""

import platform
from pathlib import Path


def has_avx2():
    return platform.machine() == "x86_64" and "avx2" in Path("/proc/cpuinfo").read_text()
