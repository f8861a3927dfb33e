"""The objects of a forward pass, as its backward passes find them.

Hooks and contexts on the tape refer to the very objects that the forward was traced with. Once a
backward has used one, the forward holds only for calls that have the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from vmesh._torch.capture.state import access
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.capture.state.nodes import Node
from vmesh._torch.capture.state.reach import Reach
from vmesh._torch.capture.state.watch import Watch
from vmesh._torch.location import refusal


class _Entry(NamedTuple):
    #: Of its node. One that the forward made, or that an earlier pass reached, has none.
    node: int | None
    name: str
    original: Any
    seen: Any


_MADE = "a list or a dict that the forward made"


class Heritage:
    def __init__(
        self, nodes: Sequence[Node], made: Sequence[Any], earlier: Heritage | None
    ) -> None:
        """`made` has the containers that the pass returned or stored, and each call makes anew."""
        self._entries = [_Entry(x.index, x.name, x.original, x.seen) for x in nodes if _passes(x)]
        self._own = [(x.node, x.original) for x in self._entries if x.node is not None]
        self._entries += [_Entry(None, _MADE, x, x) for x in made]
        self._entries += [x._replace(node=None) for x in earlier._entries] if earlier else []
        self._pinned: dict[int, _Entry] = {}

    def pass_to(self, reach: Reach) -> list[Node]:
        heirs = []
        for entry in self._entries:
            if entry.seen is not entry.original:
                reach.add_copy(entry.original, entry.seen, entry.name, None)
            heirs.append(reach.known.get(id(entry.seen)) or reach.pin(entry.seen, entry.name))
        return heirs

    def used(self, heirs: Sequence[Node], watch: Watch) -> dict[int, str]:
        """The names of the objects that a backward got at directly, by the forward's nodes."""
        changed = {change.holder: change for change in watch.changes}
        twins = {node.twin for node in watch.reach.nodes}
        found = {}
        for entry, heir in zip(self._entries, heirs, strict=True):
            if entry.name == _MADE and heir in changed:
                raise refusal(
                    f"a backward pass writes to {_MADE}; make it before the call, or reach it "
                    "through the object that holds it",
                    changed[heir].location,
                )
            is_read = heir.is_whole or any(
                x.access is not access.DEFAULTS for x in heir.slots.values()
            )
            if entry.node is not None and heir not in twins and (is_read or heir in changed):
                found[entry.node] = entry.name
        return found

    def pin(self, nodes: dict[int, str]) -> None:
        self._pinned |= {x.node: x for x in self._entries if x.node is not None and x.node in nodes}

    def check_pinned(self, objects: Sequence[Any]) -> Mismatch | None:
        for index, entry in self._pinned.items():
            if objects[index] is not entry.original:
                return Mismatch(
                    entry.name, f"{entry.name}, which the backward uses, is another object"
                )
        return None

    def moved(self, objects: Sequence[Any]) -> set[int]:
        return {index for index, original in self._own if objects[index] is not original}


def _passes(node: Node) -> bool:
    is_attributes = node.is_globals or (node.slot is not None and node.slot.access is access.VARS)
    is_mutable = node.kind in (Kind.OBJECT, Kind.FUNCTION) and not isinstance(node.original, tuple)
    return is_mutable and not (node.twin or is_attributes)
