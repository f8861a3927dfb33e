"""A line on the terminal that says what a long compile is doing."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 1.5
_TICK_SECONDS = 0.2
_ERASE_LINE = "\r\x1b[K"


@contextlib.contextmanager
def show_progress(describe: Callable[[], str]) -> Iterator[None]:
    """While the body runs, shows what `describe` returns, if standard error is a terminal."""
    terminal = sys.stderr
    if terminal is None or not terminal.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    start, done = time.monotonic(), threading.Event()

    def tick() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        while not done.is_set():
            line = f"vmesh: {time.monotonic() - start:.0f} s: {describe()}"
            # A line that wraps cannot be erased.
            line = line[: shutil.get_terminal_size().columns - 1]
            print(_ERASE_LINE + line, end="", file=terminal, flush=True)
            done.wait(_TICK_SECONDS)
        print(_ERASE_LINE, end="", file=terminal, flush=True)

    ticker = threading.Thread(target=tick, name="vmesh-progress", daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
