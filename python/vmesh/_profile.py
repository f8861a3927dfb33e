"""Where the time of a call went, beside where it was expected to."""

from __future__ import annotations

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from vmesh._report import Collective

_MOST_LINES = 25


@dataclass(frozen=True)
class Timing:
    """Of the kernels at one line, or of its collectives of one kind. Each figure is the mean over
    this process's ranks. A collective's time includes the wait for the slowest of them.
    """

    #: "file:line:column"
    location: str
    #: Such as "all_reduce on [dp]". Empty for kernels.
    collective: str
    count: float = 0
    seconds: float = 0
    predicted_seconds: float = 0
    #: As the transport counted them. A GPU's counts none.
    sent_bytes: float = 0


class _Event(NamedTuple):
    rank: int
    step: int
    start: int
    end: int
    sent_bytes: int


class Profile:
    """Prints as a table."""

    def __init__(
        self,
        steps: Sequence[Mapping[str, Any]],
        collectives: Sequence[Collective],
        marks: Mapping[int, Sequence[int]],
        seconds: float,
        result: Any,
    ) -> None:
        """`marks` has those of vmesh_world_marks for each rank."""
        #: Of the whole call.
        self.seconds = seconds
        #: What the call returned.
        self.result = result
        self._steps = steps
        self._events = [event for rank, own in marks.items() for event in _read_events(rank, own)]
        self._labels = [_label(collectives, step["collective"]) for step in steps]
        totals: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * 4)
        for event in self._events:
            step = steps[event.step]
            total = totals[step["location"], self._labels[event.step]]
            own = 1, (event.end - event.start) / 1e9, step["seconds"], event.sent_bytes
            total[:] = (x + y for x, y in zip(total, own, strict=True))
        timings = [Timing(*key, *(x / len(marks) for x in total)) for key, total in totals.items()]
        timings.sort(key=lambda timing: -timing.seconds)
        #: The slowest first.
        self.lines = [x for x in timings if not x.collective]
        self.collectives = [x for x in timings if x.collective]

    @property
    def accounted_seconds(self) -> float:
        """What the lines and the collectives add up to."""
        return sum(x.seconds for x in (*self.lines, *self.collectives))

    @property
    def predicted_seconds(self) -> float:
        return sum(x.predicted_seconds for x in (*self.lines, *self.collectives))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that Perfetto opens, with a track for each rank."""
        origin = min((event.start for event in self._events), default=0)
        events: list[dict[str, Any]] = [
            {
                "ph": "M",
                "name": "thread_name",
                "pid": 1,
                "tid": rank + 1,
                "args": {"name": f"rank {rank}"},
            }
            for rank in sorted({event.rank for event in self._events})
        ]
        for event in self._events:
            step, label = self._steps[event.step], self._labels[event.step]
            events.append(
                {
                    "ph": "X",
                    "name": label or f"{step['name']} at {Path(step['location']).name}",
                    "cat": "collective" if label else "kernel",
                    "pid": 1,
                    "tid": event.rank + 1,
                    "ts": (event.start - origin) / 1e3,
                    "dur": (event.end - event.start) / 1e3,
                    "args": {"source": step["location"], "predicted_us": step["seconds"] * 1e6},
                }
            )
        Path(path).write_text(json.dumps({"traceEvents": events}))

    def __repr__(self) -> str:
        share = self.accounted_seconds / self.seconds
        rows = [
            f"The call took {self.seconds * 1e3:.2f} ms, of which {share:.0%} is below. "
            f"The plan expected {self.predicted_seconds * 1e3:.2f} ms."
        ]
        for title, timings in (("Kernels", self.lines), ("Collectives", self.collectives)):
            rows += [f"{'ms':>10} {'expected':>10} {'times':>7}  {title}"] if timings else []
            rows += [
                f"{x.seconds * 1e3:10.2f} {x.predicted_seconds * 1e3:10.2f} {x.count:7.0f}  "
                + f"{x.location} {x.collective}".rstrip()
                for x in _at_most(timings)
            ]
        return "\n".join(rows)


def _read_events(rank: int, marks: Sequence[int]) -> list[_Event]:
    triples = zip(marks[::3], marks[1::3], marks[2::3], strict=True)
    return [
        _Event(rank, step, start, end, after - before)
        for (step, start, before), (_, end, after) in itertools.pairwise(triples)
    ]


def _label(collectives: Sequence[Collective], number: int) -> str:
    if number < 0:
        return ""
    return f"{collectives[number].kind} on [{', '.join(collectives[number].axes)}]"


def _at_most(timings: Sequence[Timing]) -> list[Timing]:
    shown, rest = list(timings[:_MOST_LINES]), timings[_MOST_LINES:]
    sums: dict[str, Any] = {
        name: sum(getattr(x, name) for x in rest)
        for name in ("count", "seconds", "predicted_seconds")
    }
    return shown + ([replace(Timing(f"and {len(rest)} more", ""), **sums)] if rest else [])
