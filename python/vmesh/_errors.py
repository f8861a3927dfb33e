"""The exceptions and warnings of the package."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """One message of the compiler. `file` is empty if it has no location."""

    severity: str
    message: str
    file: str = ""
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}: " if self.file else ""
        return f"{place}{self.severity}: {self.message}"


class Error(RuntimeError):
    """The base of CompileError and RunError."""


class CompileError(Error):
    """The compiler refused a program. `diagnostics` holds the errors, each before its notes."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


class BudgetError(CompileError):
    """No plan fits in the memory that was asked for."""


class RunError(Error):
    """A call failed, or the ranks could not start. The mesh stays usable."""


class CompileWarning(UserWarning):
    """The compiler accepted a program, and has something to say about it."""


class FallbackWarning(CompileWarning):
    """An op cannot be batched, and takes the fallback."""


class RecompileWarning(CompileWarning):
    """A function from vmesh.jit is traced again and again."""


def summarise(error: BaseException) -> str:
    """An exception as text that the C API can carry to other ranks."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
