"""The results as Markdown, with each figure beside its goal."""

import collections
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from kit import sizes
from kit.cases import PEERS, Case, peers_of
from kit.channel import Result, has_passed
from kit.results import is_failure

_BANDWIDTH_GOAL, _COMPUTE_GOAL, _JOBS_GOAL = 0.8, 0.9, 1.3
_MOST_FAILURES_SHOWN = 20


def describe(case: Case, result: Result) -> str:
    """One line."""
    words = [f"{result['ms']:.3f} ms" if "ms" in result else "", " ".join(result["note"].split())]
    return f"{result['status']:7} {case}  {', '.join(filter(None, words))[:200]}".rstrip()


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---|" + "---:|" * (len(heads) - 1), *lines[1:]])


class Report:
    def __init__(
        self, machine: Mapping[str, Any], cases: Sequence[Case], results: Mapping[Case, Result]
    ) -> None:
        """`machine` is from Target.describe."""
        self._machine, self._cases, self._results = machine, cases, results

    def summary(self) -> str:
        failures = [(c, r) for c, r in self._finished() if not has_passed(r)]
        lines = [f"    {describe(*failure)}" for failure in failures[:_MOST_FAILURES_SHOWN]]
        parts = [
            f"# vmesh on {self._machine['name']}",
            self._machine["details"],
            *(self._jobs(), self._memory(), self._compute()),
            "\n".join(lines),
            self._tally(),
        ]
        return "\n\n".join(filter(None, parts))

    def in_full(self) -> str:
        """With the output of what failed, and vmesh's explanations of its programs."""
        parts = [self.summary()]
        for field in ("output", "explanation"):
            for case, result in self._finished():
                if field in result:
                    text = f"{result['note']}\n{result[field]}".strip()
                    parts.append(f"## {case}: {field}\n\n```\n{text}\n```")
        return "\n\n".join(parts) + "\n"

    def _finished(self) -> list[tuple[Case, Result]]:
        return [(case, self._results[case]) for case in self._cases if case in self._results]

    def _tally(self) -> str:
        ours = [(case, result) for case, result in self._finished() if not case.is_peer]
        counts = collections.Counter("failed" if is_failure(*x) else x[1]["status"] for x in ours)
        left = sum(case not in self._results for case in self._cases)
        return (
            f"vmesh: {counts['ok']} passed, {counts['failed']} failed, "
            f"{counts['skipped']} skipped. Not run yet: {left}."
        )

    def _ms(self, *name: str) -> float | None:
        """A time counts only if the values were right."""
        result = self._results.get(Case(*name), {})
        return result["ms"] if result.get("status") == "ok" else None

    def _cell(self, *name: str) -> str:
        if not (result := self._results.get(Case(*name))):
            return ""
        if result["status"] != "ok":
            return str(result["status"])
        return f"{result['ms']:.3f}" + (f" ({result['note']})" if result["note"] else "")

    def _verdict(self, figure: float, goal: float) -> str:
        if not self._machine["bandwidth"]:
            return "not judged"
        return "met" if figure >= goal else "MISSED"

    def _has(self, group: str) -> bool:
        return any(case.group == group for case in self._results)

    def _jobs(self) -> str:
        if not self._has("jobs"):
            return ""
        engines, rows, ratios = ["vmesh", *PEERS, "generated"], [], []
        for job in sizes.JOBS:
            ours, cell = self._ms("jobs", job), ""
            peers = [ms for peer in PEERS if (ms := self._ms("jobs", job, peer))]
            if ours and peers and all(Case("jobs", job, x) in self._results for x in peers_of(job)):
                ratios.append(min(peers) / ours)
                cell = f"{ratios[-1]:.2f}"
            rows.append([job, *(self._cell("jobs", job, engine) for engine in engines), cell])
        table = _table(["Job, ms", *engines, "Times the best peer"], rows)
        if not ratios:
            return table
        mean = statistics.geometric_mean(ratios)
        verdict = self._verdict(mean, _JOBS_GOAL) if len(ratios) == len(rows) else "open"
        theirs = [x for case, x in self._finished() if case.is_peer and case.group == "jobs"]
        weak = sum(bool(result["note"]) for result in theirs)
        caveat = f" Peers that failed, or did not fuse attention: {weak}." if weak else ""
        return (
            f"{table}\n\nThe geometric mean of {len(ratios)} of the {len(rows)} jobs is "
            f"{mean:.2f}. The goal of {_JOBS_GOAL} is {verdict}.{caveat}"
        )

    def _memory(self) -> str:
        if not self._has("memory"):
            return ""
        rows, rated = [], self._machine["bandwidth"]
        for name, engine in [("copy", "eager"), *((name, "vmesh") for name in sizes.MEMORY_BOUND)]:
            cells = ["", "", ""]
            if ms := self._ms("memory", name, engine):
                rate = self._results[Case("memory", name, engine)]["bytes"] / ms * 1e3
                share = rate / rated if rated else 0
                verdict = self._verdict(share, _BANDWIDTH_GOAL) if engine == "vmesh" else ""
                cells = [f"{rate / 1e9:.0f}", f"{share:.0%}" if rated else "", verdict]
            title = name if engine == "vmesh" else f"PyTorch's {name}"
            rows.append([title, self._cell("memory", name, engine), *cells])
        heads = ["ms", "GB/s", "Of the rated bandwidth", f"Goal of {_BANDWIDTH_GOAL:.0%}"]
        return _table(["Memory-bound", *heads], rows)

    def _compute(self) -> str:
        if not self._has("compute"):
            return ""
        engines, rows = ["vmesh", "eager", "generated"], []
        for name in sizes.COMPUTE_BOUND:
            ours, theirs = self._ms("compute", name), self._ms("compute", name, "eager")
            cells = ["", ""]
            if ours and theirs:
                cells = [f"{theirs / ours:.0%}", self._verdict(theirs / ours, _COMPUTE_GOAL)]
            rows.append(
                [name, *(self._cell("compute", name, engine) for engine in engines), *cells]
            )
        heads = [*engines, "Of PyTorch's speed", f"Goal of {_COMPUTE_GOAL:.0%}"]
        return _table(["Compute-bound, ms", *heads], rows)
