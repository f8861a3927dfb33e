"""What a compiled function holds and sends."""

from __future__ import annotations

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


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
    #: How often a call runs it. A loop whose turns depend on data counts as one turn.
    count: int = 1
    #: What one rank sends each time, in a ring, and how long that should take.
    sent_bytes: float = 0
    seconds: float = 0


@dataclass(frozen=True)
class Fallback:
    """A custom call, which sees whole examples, or outside a vmap whole tensors."""

    callee: str
    #: "file:line:column"
    location: str
    #: The most examples that any rank runs, and 1 outside a vmap.
    examples: int
    #: Whether a loop repeats those, as the one over a vmap's chunks does.
    in_loop: bool = False


@dataclass(frozen=True)
class LibraryCall:
    """What one of NVIDIA's libraries is asked to do. Calls that are alike are one."""

    #: Such as "attention" or "fft".
    op: str
    library: str
    #: "file:line:column", of the first.
    location: str
    count: int
    #: The library, or "generated code, since" and the reason. None until the call has run.
    ran: str | None


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as text, and shows as a page in a notebook."""

    collectives: list[Collective]
    fallbacks: list[Fallback]
    #: What one rank holds during a call: its arguments, its results and its temporary values.
    bytes_per_rank: int
    temporary_bytes: int
    #: A multiply-add is two, and what is computed again counts again.
    flops_per_rank: int
    #: How long a call should take, on the hardware that it was planned for.
    seconds: float
    library_calls: list[LibraryCall]
    _text: str = field(compare=False)
    _html: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text

    @property
    def html(self) -> str:
        """A page that needs no other file."""
        return self._html

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles do not reach the notebook.
        style = "width: 100%; height: 36em; border: 0; resize: vertical"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self._html)}"></iframe>'


def read_report(fields: dict[str, Any], describe_routine: Callable[[str], str]) -> Report:
    """From a vmesh_compiler_report's explanation. `describe_routine` is vmesh_world_routine."""
    text, page, calls = fields["text"].rstrip("\n"), fields["html"], []
    for r in fields["routines"]:
        ran = describe_routine(r["title"]) or None
        calls.append(LibraryCall(r["op"], r["library"], r["location"], int(r["count"]), ran))
        planned, done = (f"{r['title']} by {x}" for x in (r["plan"], ran or r["plan"]))
        text, page = (
            text.replace(planned, done),
            page.replace(html.escape(planned), html.escape(done)),
        )
    return Report(
        [
            Collective(
                c["kind"],
                tuple(c["axes"]),
                c["bytes"],
                c["location"],
                c["reason"],
                int(c["count"]),
                c["sentBytes"],
                c["seconds"],
            )
            for c in fields["collectives"]
        ],
        [
            Fallback(f["callee"], f["location"], f["examples"], f["inLoop"])
            for f in fields["fallbacks"]
        ],
        int(fields["bytesPerRank"]),
        fields["temporaryBytes"],
        int(fields["flops"]),
        fields["seconds"],
        calls,
        text,
        page,
    )
