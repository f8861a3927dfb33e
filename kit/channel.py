"""A worker's side of the talk with the scheduler.

The scheduler writes a case's name. The worker asks for each phase that it wants to enter, waits for
a line that grants it, and at last sends a result. Both of those are lines of JSON.
"""

import contextlib
import ctypes
import faulthandler
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any, Literal, TextIO

#: Preparing has the long limit. While one worker is timing, all the others stand still.
Phase = Literal["preparing", "running", "timing"]
#: Its "status" is ok, skipped, wrong, failed or hung, and its "note" says more.
Result = dict[str, Any]

_SET_PARENT_DEATH_SIGNAL = 1


def has_passed(result: Result) -> bool:
    return result["status"] in ("ok", "skipped")


class Channel:
    """With no pipes there is no scheduler, and each phase begins at once."""

    def __init__(self, pipes: tuple[TextIO, TextIO] | None = None) -> None:
        self._pipes = pipes
        self._phase: Phase = "preparing"
        self._lock = threading.Lock()
        self._compilers = 0

    @staticmethod
    def connect() -> "Channel":
        """Takes the standard input and output, so that nothing a case prints can get into them."""
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR1)
        pipes = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        return Channel(pipes)

    def serve(self, run: Callable[[str], Result]) -> None:
        assert self._pipes
        while name := self._pipes[0].readline().strip():
            self._phase = "preparing"
            self._send({"result": attempt(run, name)})

    def enter(self, phase: Phase) -> None:
        self._phase = phase
        self._ask(phase)

    @contextlib.contextmanager
    def preparing(self) -> Iterator[None]:
        """Interrupts a run. Several threads may do so at once."""
        with self._lock:
            self._compilers += 1
            if self._compilers == 1 and self._phase == "running":
                self._ask("preparing")
        try:
            yield
        finally:
            with self._lock:
                self._compilers -= 1
                if self._compilers == 0 and self._phase == "running":
                    self._ask("running")

    def _ask(self, phase: Phase) -> None:
        if self._pipes:
            self._send({"phase": phase})
            self._pipes[0].readline()

    def _send(self, message: dict[str, Any]) -> None:
        assert self._pipes
        sys.stdout.flush()
        print(json.dumps(message), file=self._pipes[1], flush=True)


def attempt(run: Callable[[str], Result], name: str) -> Result:
    try:
        return {"status": "ok", "note": "", **run(name)}
    except Exception as error:
        traceback.print_exc()
        if isinstance(error, AssertionError):
            return {"status": "wrong", "note": str(error)}
        return {"status": "failed", "note": f"{type(error).__name__}: {error}"}
