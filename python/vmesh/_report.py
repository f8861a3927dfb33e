"""What a compiled function holds and sends."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Collective:
    #: The name of the comm op, such as "all_reduce". A message is listed as its "send".
    kind: str
    axes: tuple[str, ...]
    #: The size of one rank's input.
    nbytes: int
    #: "file:line:column"
    location: str
    reason: str


@dataclass(frozen=True)
class Fallback:
    callee: str
    #: "file:line:column"
    location: str
    #: The most examples that any rank runs.
    examples: int


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as text, and shows as a page in a notebook."""

    collectives: list[Collective]
    fallbacks: list[Fallback]
    #: What one rank holds during a call: its arguments, its results and its temporary values.
    bytes_per_rank: int
    temporary_bytes: int
    _text: str = field(compare=False)
    _html: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html
