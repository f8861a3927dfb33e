"""A module's text with its options, and what the compiler makes of them."""

from __future__ import annotations

import json
import linecache
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vmesh import _cache, _native
from vmesh._errors import BudgetError, CompileError, CompileWarning, Diagnostic, FallbackWarning
from vmesh._progress import show_progress

# The compiler gives its fixes as the flags of the tools.
_PYTHON_FOR_FLAG = {
    r"--fallback=(\w+)": r'fallback="\1"',
    r"--entry (\S+)": r'entry="\1"',
    r"--implicit-replication": "implicit_replication=True",
    r"--strict-collectives": "strict_collectives=True",
}


class ShapesNeededError(CompileError):
    """The function has a `?` in an argument."""


@dataclass(frozen=True)
class Source:
    text: str
    #: The file name of the ops that have no location of their own.
    name: str
    #: Those of vmesh_compiler_set.
    options: Mapping[str, str]
    #: Of the arguments, for reports and errors.
    names: Sequence[str] = ()
    #: Whether the user has had its warnings.
    is_quiet: bool = False

    def with_options(self, options: Mapping[str, str]) -> Source:
        return replace(self, options={**self.options, **options})

    def plan(self) -> dict[str, Any]:
        """The explanation, without the work of generating code."""
        fields: dict[str, Any] = self.with_options({"plan-only": "true"}).compile()[1][
            "explanation"
        ]
        return fields

    def compile(self) -> tuple[bytes, dict[str, Any]]:
        """The object and the report, from the cache if it has them. Either way it warns."""
        if self.options["target"] == "cuda" and "architectures" not in self.options:
            return self.with_options({"architectures": _native.gpu_architectures()}).compile()
        settings = json.dumps(dict(self.options), sort_keys=True)
        key = _cache.make_key([_native.identity(), settings, self.name, self.text, *self.names])
        entry = _cache.load(key)
        if entry is None:
            code, said = self._run(_native.Compiler.compile)
            entry = said.encode() + b"\0" + code
            _cache.store(key, entry)
        head, _, code = entry.partition(b"\0")
        report: dict[str, Any] = json.loads(head)
        self._warn([] if self.is_quiet else _read_diagnostics(report))
        return code, report

    def lower(self, stage: str) -> str:
        return self._run(lambda compiler: compiler.print(stage))[0].decode(errors="replace")

    def _run(self, work: Callable[[_native.Compiler], bytes]) -> tuple[bytes, str]:
        text = self.text.encode(errors="surrogateescape")
        compiler = _native.Compiler(text, os.fsencode(self.name))
        for option, value in self.options.items():
            compiler.set(option, value)
        for name in self.names:
            compiler.set("name", name.encode(errors="replace").decode())
        try:
            with show_progress(lambda: f"compiling @{self.options['entry']}: {compiler.step()}"):
                return work(compiler), compiler.report()
        except CompileError:
            report = json.loads(compiler.report())
            diagnostics = _read_diagnostics(report)
            errors = [d for group in _group(diagnostics, "error") for d in group]
            if not errors:
                raise
        kind = ShapesNeededError if report.get("needsShapes") else CompileError
        if errors[0].message.startswith("no plan fits in"):
            kind = BudgetError
        raise kind("\n".join(map(self._quote, errors)), errors)

    def _quote(self, diagnostic: Diagnostic) -> str:
        """The diagnostic, and under it the line that it points at."""
        if diagnostic.file == self.name:
            line = "".join(self.text.split("\n")[diagnostic.line - 1 : diagnostic.line])
        else:
            line = linecache.getline(diagnostic.file, diagnostic.line)
        return f"{diagnostic}\n    {line.strip()[:200]}".rstrip()

    def _warn(self, diagnostics: list[Diagnostic]) -> None:
        for warning, *notes in _group(diagnostics, "warning"):
            warnings.warn_explicit(
                "\n".join([warning.message, *map(str, notes)]),
                FallbackWarning if "fallback" in warning.message else CompileWarning,
                warning.file or self.name,
                warning.line,
            )


def _read_diagnostics(report: dict[str, Any]) -> list[Diagnostic]:
    diagnostics = []
    for fields in report["diagnostics"]:
        message = fields["message"]
        for flag, keyword in _PYTHON_FOR_FLAG.items():
            message = re.sub(flag, keyword, message)
        diagnostics.append(Diagnostic(**{**fields, "message": message}))
    return diagnostics


def _group(diagnostics: list[Diagnostic], severity: str) -> list[list[Diagnostic]]:
    """Each diagnostic of a severity, with its notes after it."""
    groups: list[list[Diagnostic]] = []
    for diagnostic in diagnostics:
        if diagnostic.severity == "note":
            groups[-1].append(diagnostic)
        else:
            groups.append([diagnostic])
    return [group for group in groups if group[0].severity == severity]
