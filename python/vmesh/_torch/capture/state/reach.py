"""Follows a function's reads from object to object, and makes a node for each.

An object is reached before the function can get hold of it. That is the moment to copy what it
holds, and to put a stand-in in its place. What is read of an instance is reported by hooks. A
container has none, so it counts as read whole unless the bytecode shows otherwise.
"""

from __future__ import annotations

import collections
import contextvars
import functools
import threading
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import torch

from vmesh._torch.capture.state import access, kinds, origins
from vmesh._torch.capture.state.access import MISSING, Access
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.capture.state.nodes import Node, Slot
from vmesh._torch.capture.state.origins import Origin
from vmesh._torch.capture.state.uses import Chain, Step, Verb
from vmesh._torch.location import Location, user_line

#: While a function is watched, these are not the class's own.
HOOKS = ("__getattribute__", "__setattr__")
_APPENDS = (Step(Verb.GET_ATTRIBUTE, "append"), Step(Verb.GET_ATTRIBUTE, "extend"))
_LOOKUPS = tuple(Step(Verb.GET_ATTRIBUTE, x) for x in ("get", "keys", "values", "items", "copy"))
_ON_ITEMS = (Verb.GET_ITEM, Verb.SET_ITEM)
_ON_ATTRIBUTES = (Verb.GET_ATTRIBUTE, Verb.SET_ATTRIBUTE)
# A longer container of constants is compared in one go, and its numbers never become symbols.
_MOST_CONSTANTS = 32


class Listener(Protocol):
    def reached(self, node: Node) -> None:
        """Called once for each object that has an identity."""

    def stand_in(self, node: Node) -> Any:
        """What the function is to see in place of a number, a method or a built-in function."""


class Reach:
    def __init__(self, listener: Listener) -> None:
        self.nodes: list[Node] = []
        self.slots: list[Slot] = []
        #: By the id of the original, and of what stands for it.
        self.known: dict[int, Node] = {}
        #: All that the code which has run may look up by name.
        self.names: set[str] = set()
        #: The user's line, for what is reached next.
        self.location: Location = user_line()
        self._listener = listener
        self._followed: set[tuple[Node, Chain]] = set()
        self._on_mention: dict[str, list[Callable[[], object]]] = collections.defaultdict(list)

    # Roots.

    def add_root(self, value: Any, label: str, argument: int | None = None) -> Node:
        node = self._new_node(value, label=label, argument=argument)
        return self._enter(node, may_replace=argument is not None)

    def add_copy(self, original: Any, copy: Any, label: str, argument: int | None) -> None:
        """For a container of arguments. The function gets `copy`, which is filled later."""
        node = self._new_node(original, label=label, argument=argument, is_copied=True)
        node.seen = copy
        self.known[id(original)] = self.known[id(copy)] = node

    def pin(self, value: Any, label: str = "") -> Node:
        """The node of an object that every call shares."""
        node = self.known.get(id(value))
        is_pinned = node and not node.slot and node.argument is None
        return node if node and is_pinned else self.add_root(value, label)

    def globals(self, names: dict[str, Any]) -> Node:
        node = self.known.get(id(names)) or self.pin(names)
        node.is_globals = True
        return node

    # Reads and writes.

    def load(self, holder: Node, way: Access, key: Any, chain: Chain | None = ()) -> Node | None:
        """With no chain, the object is reached and nothing is said of its use."""
        slot = self._slot(holder, way, key)
        if slot.node is None:
            if way.put and slot.now is not slot.seen:
                # The function reads what it wrote itself.
                return None
            slot.node = self._enter(self._new_node(slot.original, slot=slot), self._may_swap(slot))
            if slot.node.seen is not slot.original and way.put:
                self._swap(slot, slot.node.seen)
        if chain is not None:
            self.follow(slot.node, chain)
        return slot.node.twin or slot.node

    def store(self, holder: Node, way: Access, key: Any) -> None:
        slot = self._slot(holder, way, key)
        slot.is_stored, slot.location = True, self.location

    def use(self, holder: Node, way: Access, key: Any, chain: Chain | None) -> None:
        """A load, or with no chain, an assignment."""
        if chain is None:
            self.store(holder, way, key)
        else:
            self.load(holder, way, key, chain)

    def attribute(self, node: Node, name: str, chain: Chain | None) -> None:
        """As `use`, for an attribute of an instance."""
        if name == "__dict__":
            self.follow(self._vars(node), chain or ())
            return
        found = self._look_up(type(node.seen), name, chain or ())
        if type(found) is types.MemberDescriptorType and kinds.is_mutable_class(found.__objclass__):
            self.use(node, access.IN_SLOT, found, chain)
        elif type(node.seen).__dictoffset__ or isinstance(node.seen, threading.local):
            self.use(self._vars(node), access.ITEM, name, chain)

    def note_foreign_store(self, instance: Any, name: str) -> None:
        """Called on another thread."""
        node = self.known.get(id(instance))
        if node and (slot := node.slots.get((access.VARS, None))) and slot.node:
            slot.node.foreign.add(name)

    def mention(self, names: Iterable[str]) -> None:
        for name in set(names) - self.names:
            self.names.add(name)
            for read in self._on_mention.pop(name, ()):
                read()

    def follow(self, node: Node, chain: Chain = ()) -> None:
        node = node.twin or node
        if (node, chain) in self._followed or node.is_copied:
            return
        self._followed.add((node, chain))
        if node.kind is Kind.OBJECT:
            self._follow_object(node, chain)
        elif node.kind is Kind.CLASS:
            self._follow_class(node, chain)
        elif node.kind is Kind.MODULE:
            self._follow_module(node, chain)
        elif node.kind is Kind.FUNCTION and chain and chain[0].verb in _ON_ATTRIBUTES:
            self._step(self._vars(node), access.ITEM, chain)
        elif node.kind is Kind.FUNCTION and vars(node.seen):
            self._read_by_name(self._vars(node), access.ITEM)

    # What is done when an object is first reached.

    def _new_node(self, value: Any, **fields: Any) -> Node:
        kind = Kind.FIXED if value is MISSING else kinds.kind_of(value)
        node = Node(len(self.nodes), kind, value, value, self.location, **fields)
        self.nodes.append(node)
        return node

    def _enter(self, node: Node, may_replace: bool) -> Node:
        value, cls = node.original, type(node.original)
        if node.kind is Kind.WRAPPER or (issubclass(cls, tuple) and node.kind is Kind.OBJECT):
            self._enter_immutable(node, may_replace)
        elif cls is str:
            # It may be given to getattr.
            self.mention([value])
        elif node.kind not in (Kind.VALUE, Kind.FIXED):
            node.twin = self.known.get(id(value))
            if node.twin is None:
                self.known[id(value)] = node
                self._enter_mutable(node)
            elif may_replace:
                node.seen = node.twin.seen
        if may_replace and (
            cls in kinds.NUMBERS or cls in (types.BuiltinMethodType, types.MethodType)
        ):
            node.seen = self._listener.stand_in(node)
        return node

    def _enter_mutable(self, node: Node) -> None:
        value, cls = node.original, type(node.original)
        if node.kind in (Kind.ARRAY, Kind.CLASS) or kinds.container_of(cls):
            node.contents = access.contents_of(value)
        if node.kind is Kind.TENSOR:
            attributes = self._vars(node)
            attributes.is_sized = True
            self._read_by_name(attributes, access.ITEM)
        elif node.kind is Kind.FUNCTION and origins.of_globals(value.__globals__) >= Origin.LIBRARY:
            # They are read before the function's frame is seen.
            self.location = Location(value.__code__.co_filename, value.__code__.co_firstlineno)
            for name in ("__defaults__", "__kwdefaults__"):
                if getattr(value, name):
                    self.load(node, access.DEFAULTS, name)
            self.location = node.location
        elif cls is contextvars.ContextVar:
            self.load(node, access.IN_CONTEXT, None)
        elif node.kind is Kind.OBJECT and kinds.is_python_class(cls):
            self._read_class(cls)
        self._listener.reached(node)

    def _enter_immutable(self, node: Node, may_replace: bool) -> None:
        """All that it holds is reached at once, since it must be made anew to replace any of it."""
        value, cls = node.original, type(node.original)
        is_tuple = issubclass(cls, tuple)
        is_plain = cls in (tuple, functools.partial) or hasattr(cls, "_make")
        node.is_replaceable = may_replace and is_plain
        if is_tuple:
            node.contents = access.contents_of(value)
            self._read_whole(node)
            if kinds.is_python_class(cls):
                self._read_class(cls)
        elif issubclass(cls, weakref.ref):
            self.load(node, access.REFERENT, None)
        elif cls is types.MappingProxyType:
            self.load(node, access.PROXIED, None)
        elif cls is torch.ScriptModule:
            self.load(node, access.IN_SCRIPT, None)
        for name in kinds.fields_of(cls):
            self.load(node, access.FIELD, name)

        slots = node.slots.values()
        parts = [slot.node.seen for slot in slots if slot.node]
        if any(part is not slot.original for part, slot in zip(parts, slots, strict=True)):
            remake = getattr(cls, "_make", tuple)
            node.seen = remake(parts) if is_tuple else cls(parts[0], *parts[1], **parts[2])

    # Kinds of use.

    def _follow_object(self, node: Node, chain: Chain) -> None:
        cls, verb = type(node.original), chain[0].verb if chain else None
        if cls in (types.SimpleNamespace, threading.local):
            if verb in _ON_ATTRIBUTES and not chain[0].key.startswith("__"):
                self._step(self._vars(node), access.ITEM, chain)
            else:
                self._read_whole(self._vars(node))
        elif cls is dict and verb in _ON_ITEMS:
            self._step(node, access.ITEM, chain)
        elif node.contents is not None and not (cls is list and chain and chain[0] in _APPENDS):
            is_lookup = cls is dict and bool(chain) and chain[0] in _LOOKUPS
            is_only_read = is_lookup and (node.is_only_read or not node.is_whole)
            self._read_whole(node)
            node.is_only_read = is_only_read

    def _follow_class(self, node: Node, chain: Chain) -> None:
        cls = node.original
        if not kinds.is_mutable_class(cls):
            return
        if chain and chain[0].verb is Verb.SET_ATTRIBUTE:
            self._step(node, access.IN_CLASS, chain)
            return
        if chain and chain[0].verb is Verb.GET_ATTRIBUTE:
            found = self._look_up(cls, chain[0].key, chain[1:])
            # A method may be given the class itself.
            if found is not MISSING and not hasattr(type(found), "__get__"):
                return
        self._read_class(cls)
        if not chain and origins.of_class(cls) is Origin.USER:
            for name in node.contents.keys() - HOOKS:
                if not name.startswith("__"):
                    self.load(node, access.IN_CLASS, name)

    def _follow_module(self, node: Node, chain: Chain) -> None:
        names = self._vars(node)
        names.is_globals, origin = True, origins.of_globals(names.seen)
        if chain and chain[0].verb in _ON_ATTRIBUTES and chain[0].key != "__dict__":
            # A package may make an attribute when it is first asked for.
            if chain[0].key in names.contents or origin is Origin.USER:
                self._step(names, access.ITEM, chain)
        elif origin is Origin.USER and node.original.__name__ != "__main__":
            for name in [x for x in names.contents if not x.startswith("__")]:
                self.load(names, access.ITEM, name)
        elif origin >= Origin.LIBRARY:
            self._read_by_name(names, access.ITEM)

    def _step(self, holder: Node, way: Access, chain: Chain) -> None:
        is_store = chain[0].verb in (Verb.SET_ATTRIBUTE, Verb.SET_ITEM)
        self.use(holder, way, chain[0].key, None if is_store else chain[1:])

    def _read_whole(self, node: Node) -> None:
        node.is_only_read = False
        if node.is_whole:
            return
        node.is_whole = True
        base, contents = kinds.container_of(type(node.original)), node.contents
        if issubclass(base, dict | set):
            for key in contents:
                # A library's registry may name hundreds of its classes.
                is_listed = isinstance(key, type) and origins.of_class(key) is not Origin.USER
                if not (is_listed or _is_constant(key)):
                    self.follow(self.pin(key, f"a key of {node.name}"))
        values = contents.values() if issubclass(base, dict) else contents
        is_long = len(contents) > _MOST_CONSTANTS and not node.slots
        node.is_flat = base is set or (is_long and all(map(_is_constant, values)))
        if not node.is_flat:
            is_mapping = issubclass(base, dict)
            for key in list(contents) if is_mapping else range(len(contents)):
                self.load(node, access.ITEM if is_mapping else access.ELEMENTS[base], key)

    def _read_by_name(self, holder: Node, way: Access) -> None:
        """For a holder that has no hooks, and is too large to count as read whole."""
        for name, value in list(holder.contents.items()):
            read = functools.partial(self.load, holder, way, name)
            is_special = isinstance(name, str) and name.startswith("__")
            # Python calls these with no mention of their names.
            if callable(value) if is_special else name in self.names:
                read()
            elif not is_special:
                self._on_mention[name].append(read)

    def _read_class(self, cls: type) -> None:
        for base in filter(kinds.is_mutable_class, cls.__mro__):
            node = self._class_node(base)
            if _is_open(base) and not node.is_sized:
                node.is_sized = True
                self._read_by_name(node, access.IN_CLASS)

    def _look_up(self, cls: type, name: str, chain: Chain) -> Any:
        for base in cls.__mro__:
            if _is_open(base) and name not in HOOKS:
                self.load(self._class_node(base), access.IN_CLASS, name, chain)
            if name in vars(base):
                return vars(base)[name]
        return MISSING

    def _class_node(self, cls: type) -> Node:
        return self.known.get(id(cls)) or self.pin(cls, cls.__name__)

    def _vars(self, node: Node) -> Node:
        attributes = self.load(node, access.VARS, None, None)
        assert attributes
        return attributes

    # Slots.

    def _slot(self, holder: Node, way: Access, key: Any) -> Slot:
        slot = holder.slots.get((way, key))
        if slot is None:
            if way in (access.ITEM, access.IN_CLASS):
                value = holder.contents.get(key, MISSING)
            elif way in access.ELEMENTS.values():
                value = holder.contents[key]
            else:
                value = way.get(holder.seen, key)
            slot = holder.slots[way, key] = Slot(holder, way, key, value, value, self.location)
            self.slots.append(slot)
        return slot

    @staticmethod
    def _may_swap(slot: Slot) -> bool:
        return slot.access.put is not None or slot.holder.is_replaceable

    @staticmethod
    def _swap(slot: Slot, value: Any) -> None:
        assert slot.access.put
        slot.access.put(slot.holder.seen, slot.key, value)
        slot.seen = value
        if slot.holder.contents is not None and slot.access is not access.IN_SLOT:
            slot.holder.contents[slot.key] = value


def _is_open(cls: type) -> bool:
    """Whether a program may be expected to change it."""
    is_plumbing = origins.of_class(cls) < Origin.LIBRARY and not issubclass(cls, torch.nn.Module)
    return kinds.is_mutable_class(cls) and not is_plumbing


def _is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return kinds.kind_of(value) is Kind.VALUE
