"""A worker's process, as the scheduler sees it."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_OUTPUT = 6000


class Process:
    """It leads a group, so that the compilers that it starts are stopped and ended with it."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._taken = 0
        self._unread = b""
        self._popen = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **environment},
            bufsize=0,
            process_group=0,
        )

    def fileno(self) -> int:
        assert self._popen.stdout
        return self._popen.stdout.fileno()

    def tell(self, line: str) -> None:
        assert self._popen.stdin
        # If it has died, the next read shows that.
        with contextlib.suppress(BrokenPipeError):
            self._popen.stdin.write(f"{line}\n".encode())

    def read(self) -> list[dict[str, Any]]:
        """The messages that have come whole."""
        *lines, self._unread = (self._unread + os.read(self.fileno(), 1 << 16)).split(b"\n")
        return [json.loads(line) for line in lines]

    def describe_end(self) -> str | None:
        """None while it lives."""
        if (status := self._popen.poll()) is None:
            return None
        return (
            f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"status {status}"
        )

    def take_output(self) -> str:
        """The end of what it has printed since the last time."""
        size = os.fstat(self._log.fileno()).st_size
        start, self._taken = max(self._taken, size - _MOST_OUTPUT), size
        return os.pread(self._log.fileno(), size - start, start).decode(errors="replace")

    def print_stacks(self) -> None:
        self._popen.send_signal(signal.SIGUSR1)
        time.sleep(0.3)

    def signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._popen.pid, number)

    def end(self) -> None:
        self.signal_group(signal.SIGKILL)
        # The driver may hold on to a process whose kernel never ends.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(10)
        for file in (self._popen.stdin, self._popen.stdout, self._log):
            assert file
            file.close()
