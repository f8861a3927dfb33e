"""Checks that a call finds what its trace read, and gathers the call's own objects.

The check is one straight function, written for the trace, with a few operations for each node.
"""

from __future__ import annotations

import operator
import reprlib
import traceback
from collections.abc import Sequence
from typing import Any

from vmesh._torch.capture.state import access, caches, kinds
from vmesh._torch.capture.state.access import MISSING
from vmesh._torch.capture.state.kinds import Kind
from vmesh._torch.capture.state.mismatch import Mismatch
from vmesh._torch.capture.state.nodes import Node, Slot
from vmesh._torch.location import Location
from vmesh._torch.private import MODULE_HOOKS


def _same_constants(found: Any, before: Sequence[Any]) -> bool:
    found = list(found)
    if len(found) != len(before):
        return False
    return all(map(operator.is_, found, before)) or repr(found) == repr(before)


def _same_keys(found: Any, before: Sequence[Any]) -> bool:
    return all(x is y or _is_equal(x, y) for x, y in zip(found, before, strict=True))


def _is_equal(first: Any, second: Any) -> bool:
    if type(first) is type(second) is tuple:
        return len(first) == len(second) and _same_keys(first, second)
    return kinds.kind_of(first) is Kind.VALUE and kinds.same_value(first, second)


def _same_names(cls: type, before: frozenset[str]) -> bool:
    """Python itself adds these two, when it is first asked for them."""
    return vars(cls).keys() ^ before <= {"__slotnames__", "__annotations__"}


def _same_array(found: Any, before: Any) -> bool:
    array = access.array_of(found)
    is_alike = (array.shape, array.dtype) == (before.shape, before.dtype)
    return is_alike and array.tobytes() == before.tobytes()


class Guards:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._names: dict[str, Any] = {
            **access.NAMES,
            "same_array": _same_array,
            "same_constants": _same_constants,
            "same_keys": _same_keys,
            "same_names": _same_names,
            "same_value": kinds.same_value,
            "still_holds": caches.still_holds,
        }
        lines = ["def check(roots):"]
        #: For each line that may fail, what its node is called, where it was read and what it was.
        self._notes: list[tuple[str, Location, str]] = []
        #: By line, the notes of the lookups that raise KeyError.
        self._lookups: dict[int, int] = {}
        variables: list[str] = []
        for node in nodes:
            is_pinned = not node.slot and node.argument is None
            variable = self._constant(node.original) if is_pinned else f"v{node.index}"
            variables.append(variable)
            if node.slot and (table := self._table_of(node.slot, variables)):
                key, note = self._constant(node.slot.key), self._note(node)
                if node.original is MISSING:
                    variables[-1] = "MISSING"
                    lines.append(f"if {key} in {table}: return [{note}, {table}[{key}]]")
                    continue
                lines.append(f"{variable} = {table}[{key}]")
                self._lookups[len(lines)] = note
            elif node.slot:
                holder, key = variables[node.slot.holder.index], self._constant(node.slot.key)
                lines.append(f"{variable} = {node.slot.access.expression.format(holder, key)}")
            elif not is_pinned:
                lines.append(f"{variable} = roots[{node.argument}]")
            if node.twin:
                tests = [f"{variable} is {variables[node.twin.index]}"]
            else:
                tests = [] if is_pinned else self._tests_of_kind(node, variable)
                tests += self._tests_of_contents(node, variable)
            if tests:
                lines.append(
                    f"if not ({' and '.join(tests)}): return [{self._note(node)}, {variable}]"
                )

        # Writes to one object would show in another, and `is` would give another answer.
        distinct = [variables[node.index] for node in nodes if _has_identity(node)]
        if len(distinct) > 1:
            lines.append(
                f"if len(set(map(id, ({', '.join(distinct)})))) < {len(distinct)}: return []"
            )
        lines.append(f"return ({''.join(f'{x}, ' for x in variables)})")
        exec(compile("\n    ".join(lines), "<vmesh guards>", "exec"), self._names)
        self._check = self._names["check"]

    def bind(self, roots: Sequence[Any]) -> tuple[Any, ...] | Mismatch:
        """This call's object for each node, or the first thing that is not as it was."""
        try:
            found = self._check(roots)
        except KeyError as error:
            frames = traceback.walk_tb(error.__traceback__)
            line = next(line for frame, line in frames if frame.f_code is self._check.__code__)
            found = [self._lookups[line], MISSING]
        if type(found) is tuple:
            return found
        if not found:
            return Mismatch("aliases", "two objects that were apart are now one")
        (name, location, before), now = self._notes[found[0]], _outline(found[1])
        change = f"was {before}, and is {now}" if before != now else "has changed"
        return Mismatch(name, f"{name} {change}", location)

    def _note(self, node: Node) -> int:
        self._notes.append((node.name, node.location, _outline(node.original)))
        return len(self._notes) - 1

    def _table_of(self, slot: Slot, variables: Sequence[str]) -> str | None:
        """Most slots are in a mapping that can be indexed, which is twice as fast as a call."""
        if slot.access is access.IN_CLASS:
            return self._constant(vars(slot.holder.original))
        is_plain = slot.access is access.ITEM and type(slot.holder.original) is dict
        return variables[slot.holder.index] if is_plain else None

    def _constant(self, value: Any) -> str:
        if type(value) in (type(None), bool, int) or (type(value) is str and len(value) < 100):
            return f"({value!r})"
        self._names[name := f"c{id(value)}"] = value
        return name

    def _tests_of_kind(self, node: Node, variable: str) -> list[str]:
        value = node.original
        if node.kind is Kind.VALUE and node.term is None and type(value) not in (bool, type(None)):
            self._names[name := f"c{id(value)}"] = value
            return [f"({variable} is {name} or same_value({variable}, {name}))"]
        is_alike = node.term or node.kind in (
            *(Kind.TENSOR, Kind.FUNCTION, Kind.WRAPPER, Kind.OBJECT, Kind.ARRAY),
        )
        if not is_alike:
            return [f"{variable} is {self._constant(value)}"]
        tests = [f"type({variable}) is {self._constant(type(value))}"]
        if node.kind is Kind.FUNCTION:
            fields = ["__code__", "__globals__"]
            fields += [x for x in ("__defaults__", "__kwdefaults__") if getattr(value, x) is None]
            tests += [f"{variable}.{x} is {self._constant(getattr(value, x))}" for x in fields]
        return tests

    def _tests_of_contents(self, node: Node, variable: str) -> list[str]:
        contents, base = node.contents, kinds.container_of(type(node.original))
        if node.kind is Kind.OPAQUE and contents is not None:
            return [f"still_holds({variable}, {self._constant(contents)})"]
        if node.kind is Kind.ARRAY:
            return [f"same_array({variable}, {self._constant(contents)})"]
        if node.kind is Kind.CLASS and node.is_sized:
            size = f"len({variable}.__dict__) == {len(contents)}"
            return [f"({size} or same_names({variable}, {self._constant(frozenset(contents))}))"]
        if base is None or not (node.is_whole or node.is_sized):
            return []

        def call(method: str) -> str:
            return f"{self._constant(getattr(base, method))}({variable})"

        is_plain = type(node.original) is base
        tests = [f"{f'len({variable})' if is_plain else call('__len__')} == {len(contents)}"]
        if not (node.is_whole and contents):
            return tests
        if base is set:
            return [*tests, f"set.issuperset({variable}, {self._constant(frozenset(contents))})"]
        if not isinstance(contents, dict):
            is_same = f"same_constants({call('__iter__')}, {self._constant(contents)})"
            return [*tests, is_same] if node.is_flat else tests
        keys = self._constant(tuple(contents))
        if all(type(key) is str for key in contents):
            tests.append(f"tuple({call('__iter__')}) == {keys}")
        else:
            tests.append(f"same_keys({call('__iter__')}, {keys})")
        if node.is_flat:
            tests.append(
                f"same_constants({call('values')}, {self._constant([*contents.values()])})"
            )
        return tests


def _has_identity(node: Node) -> bool:
    is_mutable = node.kind in (Kind.TENSOR, Kind.FUNCTION, Kind.OBJECT, Kind.ARRAY)
    is_attributes = node.slot is not None and node.slot.access is access.VARS
    # Every nn.Module has several of these, of its own.
    is_no_hooks = node.slot is not None and node.slot.key in MODULE_HOOKS and not node.contents
    return is_mutable and not (
        node.twin or is_attributes or is_no_hooks or isinstance(node.original, tuple)
    )


def _outline(value: Any) -> str:
    """Runs no code of the user's."""
    if value is MISSING or kinds.kind_of(value) is Kind.VALUE:
        return reprlib.repr(value)
    base = kinds.container_of(type(value))
    return f"a {type(value).__name__}" + (f" of {base.__len__(value)}" if base else "")
