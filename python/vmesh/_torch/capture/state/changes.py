"""Finds what a traced function wrote to the objects that it reached, and takes that back."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from vmesh._torch.capture.state import access, kinds
from vmesh._torch.capture.state.access import MISSING, Access
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.capture.state.nodes import Node
from vmesh._torch.capture.state.reach import HOOKS, Reach
from vmesh._torch.location import Location


class Change(NamedTuple):
    holder: Node
    #: Takes a call's object for the holder, and the new value.
    apply: Callable[[Any, Any], object]
    new: Any
    #: Puts the old value back.
    undo: Callable[[], object]
    name: str
    location: Location
    #: Whether it only overwrites one place, which the function has not read.
    is_blind: bool = False
    #: What that place held.
    old: Any = MISSING


def find_changes(reach: Reach) -> list[Change]:
    found: list[Change] = []
    for node in reach.nodes:
        is_fixed = isinstance(node.seen, tuple) or node.kind is Kind.OPAQUE
        if node.twin or node.contents is None or is_fixed:
            continue
        now = access.contents_of(node.seen)
        if isinstance(now, dict):
            found += _of_mapping(node, now, reach.names)
        elif not _is_unchanged(node, now):
            found.append(_of_sequence(node, now))
    for slot in reach.slots:
        is_alone = slot.access in (access.IN_SLOT, access.IN_CELL)
        if is_alone and slot.is_stored and slot.now is not slot.seen:
            found.append(_of_place(slot.holder, slot.access, slot.key, slot.seen, slot.now))
    return found


def undo(reach: Reach, changes: list[Change]) -> None:
    for change in reversed(changes):
        change.undo()
    for slot in reversed(reach.slots):
        if slot.seen is not slot.original and slot.now is slot.seen:
            assert slot.access.put
            slot.access.put(slot.holder.seen, slot.key, slot.original)


def _of_mapping(node: Node, now: dict[Any, Any], names: set[str]) -> Iterator[Change]:
    before, way = node.contents, access.IN_CLASS if node.kind is Kind.CLASS else access.ITEM
    is_read = node.is_copied or (node.is_whole and not node.is_only_read)
    expected = [*(key for key in before if key in now), *(key for key in now if key not in before)]
    if is_read and list(map(id, expected)) != list(map(id, now)) and expected != list(now):
        yield _refill(node, now)
        return
    for key in before | now:
        old, new = before.get(key, MISSING), now.get(key, MISSING)
        slot = node.slots.get((way, key))
        # Other threads write too, so a change is the function's only if its code could make it.
        is_shared = node.is_globals or node.is_only_read or key in node.foreign
        is_named = not is_shared and key in names and key not in HOOKS
        if old is not new and (is_read or is_named or (slot and slot.is_stored)):
            yield _of_place(node, way, key, old, new)


def _of_place(holder: Node, way: Access, key: Any, old: Any, new: Any) -> Change:
    put, slot = way.put, holder.slots.get((way, key))
    assert put
    return Change(
        holder,
        lambda target, value: put(target, key, value),
        new,
        functools.partial(put, holder.seen, key, old),
        holder.name_of(way, key),
        (slot or holder).location,
        is_blind=not (slot and slot.node) and not holder.is_copied,
        old=old,
    )


def _is_unchanged(node: Node, now: Any) -> bool:
    if node.kind is Kind.ARRAY:
        return bool(now.tobytes() == node.contents.tobytes())
    return len(now) == len(node.contents) and all(map(operator.is_, now, node.contents))


def _of_sequence(node: Node, now: Any) -> Change:
    count, change = len(node.contents), _refill(node, now)
    if kinds.container_of(type(node.seen)) is list and _is_unchanged(node, now[:count]):
        return change._replace(apply=list.extend, new=now[count:])
    return change


def _refill(node: Node, now: Any) -> Change:
    restore = functools.partial(access.fill, node.seen, node.contents)
    return Change(node, access.fill, now, restore, node.name, node.location)
