"""The results so far, as a file that gains a line of JSON for each."""

import contextlib
import json
from pathlib import Path

from kit.cases import Case
from kit.channel import Result, has_passed


def is_failure(case: Case, result: Result) -> bool:
    """A peer that fails is no fault of vmesh's."""
    return not has_passed(result) and not case.is_peer


class Results(dict[Case, Result]):
    """The latest of each case. Those of another card, setting or build of vmesh do not count."""

    def __init__(self, path: Path, conditions: str, build: str) -> None:
        self._path, self._conditions, self._build = path, conditions, build
        text = path.read_text() if path.exists() else ""
        for line in text.splitlines():
            # A run may be killed in the middle of a line.
            with contextlib.suppress(json.JSONDecodeError):
                result = json.loads(line)
                case = Case(*result["case"].split("/"))
                if result["conditions"] == conditions and (
                    case.is_peer or result["build"] == build
                ):
                    self[case] = result
        if text and not text.endswith("\n"):
            self._append("")

    def add(self, case: Case, result: Result) -> None:
        stamp = {"conditions": self._conditions, "build": self._build}
        self[case] = {"case": str(case), **result, **stamp}
        self._append(json.dumps(self[case]))

    def _append(self, line: str) -> None:
        with self._path.open("a") as file:
            print(line, file=file)
