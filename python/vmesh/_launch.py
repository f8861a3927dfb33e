"""The commands that a wheel installs. Each becomes the program of its name in the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    tool = Path(__file__).with_name("bin") / Path(sys.argv[0]).name
    # Python ignores these, and the tool would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(tool, [str(tool), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"cannot run {tool}: {error.strerror}")
