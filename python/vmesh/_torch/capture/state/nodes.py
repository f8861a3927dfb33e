"""The objects that a function reached, and the places that it found them in."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

from vmesh._torch.capture.state import access
from vmesh._torch.capture.state.access import Access
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.capture.state.symbols import Term
from vmesh._torch.location import Location
from vmesh._torch.private import MODULE_MEMBERS


@dataclass(eq=False)
class Node:
    """One object of a call. Another call may have another, if nothing that was read differs."""

    index: int
    kind: Kind
    original: Any
    #: What the function is given for it, such as a symbol or an argument's copy.
    seen: Any
    location: Location
    #: A root has none. It is an argument, or else the same object in every call.
    slot: Slot | None = None
    label: str = ""
    #: Its position among the arguments' objects, which their tensors follow.
    argument: int | None = None
    #: An earlier node that is the same object, and stands for it.
    twin: Node | None = None
    term: Term | None = None
    slots: dict[tuple[Access, Any], Slot] = field(default_factory=dict)
    #: What it held when it was reached.
    contents: Any = None
    #: Whether the function may have read all of that.
    is_whole: bool = False
    #: Whether all of that is constants, which have no nodes of their own.
    is_flat: bool = False
    #: Whether it must keep its length, though not all of it was read.
    is_sized: bool = False
    #: Whether it is a container of arguments, whose contents have picked the program already.
    is_copied: bool = False
    #: Whether it cannot be changed, and is made anew if a stand-in takes the place of a part.
    is_replaceable: bool = False
    #: Whether it is the globals of a module, which other threads assign to as well.
    is_globals: bool = False
    #: Whether it is a dict that the function reads whole only by methods that cannot change it.
    is_only_read: bool = False
    #: The keys that other threads assigned to during the trace.
    foreign: set[str] = field(default_factory=set)

    @functools.cached_property
    def name(self) -> str:
        return self.slot.name if self.slot else self.label

    def name_of(self, way: Access, key: Any) -> str:
        slot = self.slot
        if way is access.ITEM and slot and slot.key in MODULE_MEMBERS:
            return f"{slot.holder.name}.{key}"
        if way is access.ITEM and (self.is_globals or (slot and slot.access is access.VARS)):
            return f"{self.name}.{key}".lstrip(".")
        return way.spelling.format(
            self.name, key if isinstance(key, str | int | tuple) else _Key(key)
        )


class _Key:
    """Printing a tensor or an object of the user's might do anything."""

    def __init__(self, key: object) -> None:
        self.__name__ = getattr(key, "__name__", f"<{type(key).__name__}>")

    def __repr__(self) -> str:
        return self.__name__


@dataclass(eq=False)
class Slot:
    holder: Node
    access: Access
    key: Any
    original: Any
    #: What was put there for the trace, or else the original.
    seen: Any
    location: Location
    #: Set once the function may have read it.
    node: Node | None = None
    #: Whether the function may have assigned to it.
    is_stored: bool = False

    @property
    def name(self) -> str:
        return self.holder.name_of(self.access, self.key)

    @property
    def now(self) -> Any:
        return self.access.get(self.holder.seen, self.key)
