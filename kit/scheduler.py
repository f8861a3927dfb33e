"""Shares the cores and the card among cases.

Starting Python and compiling take nearly all the time, so many workers do that at once, and each
serves one case after another. A case passes through the phases of channel.py:

- Any number may be preparing.
- A few may be running, which bounds the card's memory in use.
- One may be timing, once none is running. All the others are stopped meanwhile, with their clocks.

A worker whose case fails is replaced, since a fault on a GPU spoils its process for good. So is
one that still holds much of the card's memory after a case.
"""

import math
import re
import select
import signal
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kit.cases import Case
from kit.channel import Phase, Result, has_passed
from kit.process import Process

_MOST_RUNNING = 4
_MOST_BYTES_HELD = 1 << 30
_LACKS_MEMORY = re.compile(r"out.?of.?memory|alloc\w*_failed|cannot allocate", re.IGNORECASE)


@dataclass(frozen=True)
class Limits:
    workers: int
    #: Seconds for one phase of a case.
    running: float
    preparing: float
    #: By time.monotonic. What is unfinished then has no result.
    deadline: float = math.inf


@dataclass(eq=False)
class _Task:
    case: Case
    process: Process
    phase: Phase = "preparing"
    #: The phase that it is waiting for.
    wanted: Phase | None = None
    seconds: float = 0
    seconds_in_phase: float = 0

    def is_in(self, phase: Phase) -> bool:
        return self.phase == phase and not self.wanted


class Scheduler:
    def __init__(
        self, command: Sequence[str], limits: Limits, record: Callable[[Case, Result], None]
    ) -> None:
        self._command, self._limits, self._record = command, limits, record
        self._queue: list[Case] = []
        self._tasks: list[_Task] = []
        #: Each with the last case that it ran.
        self._idle: dict[Process, Case] = {}
        self._timed: _Task | None = None
        #: Cases that ran out of memory beside others. They get a second try, alone.
        self._crowded: set[Case] = set()

    def run(self, cases: Iterable[Case]) -> None:
        self._queue = list(cases)
        try:
            while (self._queue or self._tasks) and time.monotonic() < self._limits.deadline:
                if not self._timed:
                    self._start_cases()
                    self._grant_phases()
                self._listen()
                self._end_overdue()
        finally:
            processes = [*self._idle, *(task.process for task in self._tasks)]
            for process in processes:
                process.signal_group(signal.SIGKILL)
            for process in processes:
                process.end()

    def _start_cases(self) -> None:
        for case in list(self._queue):
            busy = [task.case for task in self._tasks]
            if len(busy) == self._limits.workers:
                return
            if busy and self._crowded.intersection([case, *busy]):
                continue
            if case.is_large and any(other.is_large for other in busy):
                continue
            self._queue.remove(case)
            self._tasks.append(_Task(case, self._take_process(case)))
            self._tasks[-1].process.tell(str(case))

    def _take_process(self, case: Case) -> Process:
        for process, last in self._idle.items():
            if case.can_follow(last):
                del self._idle[process]
                return process
        if len(self._idle) + len(self._tasks) == self._limits.workers:
            self._idle.popitem()[0].end()
        return Process(self._command, case.environment)

    def _grant_phases(self) -> None:
        to_time = next((task for task in self._tasks if task.wanted == "timing"), None)
        running = sum(task.is_in("running") for task in self._tasks)
        for task in self._tasks:
            if task.wanted == "preparing":
                self._grant(task)
            elif task.wanted == "running" and not to_time and running < _MOST_RUNNING:
                self._grant(task)
                running += 1
        if to_time and not running:
            self._timed = to_time
            self._signal_others(signal.SIGSTOP)
            self._grant(to_time)

    def _grant(self, task: _Task) -> None:
        assert task.wanted
        task.phase, task.wanted, task.seconds_in_phase = task.wanted, None, 0
        task.process.tell("")

    def _signal_others(self, number: int) -> None:
        for process in [*self._idle, *(x.process for x in self._tasks if x is not self._timed)]:
            process.signal_group(number)

    def _release_others(self, task: _Task) -> None:
        if task is self._timed:
            self._signal_others(signal.SIGCONT)
            self._timed = None

    def _listen(self) -> None:
        awake = [self._timed] if self._timed else list(self._tasks)
        start = time.monotonic()
        ready = select.select([task.process for task in awake], [], [], 0.2)[0]
        elapsed = time.monotonic() - start
        for task in awake:
            if not task.wanted:
                task.seconds += elapsed
                task.seconds_in_phase += elapsed
            for message in task.process.read() if task.process in ready else ():
                if "result" in message:
                    self._finish(task, message["result"])
                else:
                    task.wanted = message["phase"]
                    self._release_others(task)
            if task in self._tasks and (end := task.process.describe_end()):
                self._finish(task, {"status": "failed", "note": f"its process ended with {end}"})

    def _end_overdue(self) -> None:
        for task in list(self._tasks):
            limit = self._limits.preparing if task.phase == "preparing" else self._limits.running
            if not task.wanted and task.seconds_in_phase > limit:
                task.process.print_stacks()
                self._finish(task, {"status": "hung", "note": f"{task.phase} for over {limit:g} s"})

    def _finish(self, task: _Task, result: Result) -> None:
        self._tasks.remove(task)
        output = task.process.take_output()
        if not has_passed(result):
            result["output"] = output
        if has_passed(result) and result.pop("bytes_held", 0) <= _MOST_BYTES_HELD:
            self._idle[task.process] = task.case
        else:
            task.process.end()
        self._release_others(task)
        lacks_memory = result["status"] == "failed" and _LACKS_MEMORY.search(result["note"])
        if lacks_memory and self._limits.workers > 1 and task.case not in self._crowded:
            self._crowded.add(task.case)
            self._queue.append(task.case)
        else:
            self._record(task.case, {**result, "seconds": round(task.seconds, 1)})
