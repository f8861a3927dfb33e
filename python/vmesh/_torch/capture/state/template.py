"""Makes again, for each call, the objects that a traced function returned or stored.

They are pickled once. Whatever was there before the function ran, and each tensor and symbol, is
left out as a *hole*, which a call fills with its own.
"""

from __future__ import annotations

import io
import pickle
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from vmesh._torch.capture.state import access, kinds
from vmesh._torch.capture.state.kinds import Kind


def _make_function(code: Any, names: Any, cells: Any, fields: dict[str, Any]) -> Any:
    function = types.FunctionType(code, names, closure=cells)
    for name, value in fields.items():
        setattr(function, name, value)
    return function


def _make_cell() -> types.CellType:
    return types.CellType()


def _fill_cell(cell: types.CellType, contents: tuple[Any]) -> None:
    if contents[0] is not access.MISSING:
        cell.cell_contents = contents[0]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, is_hole: Callable[[Any], bool]) -> None:
        super().__init__(file)
        self.holes: list[Any] = []
        self.containers: dict[int, Any] = {}
        self._is_hole = is_hole
        self._numbers: dict[int, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in kinds.SCALARS:
            return None
        if id(value) not in self._numbers:
            if not (self._is_hole(value) or _is_shared(value)):
                if type(value) in (list, dict):
                    self.containers[id(value)] = value
                return None
            self._leave_out(value)
        return self._numbers[id(value)]

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.FunctionType:
            self._leave_out(value.__code__)
            self._leave_out(value.__globals__)
            names = ("__name__", "__qualname__", "__defaults__", "__kwdefaults__", "__dict__")
            fields = {name: getattr(value, name) for name in names}
            return _make_function, (value.__code__, value.__globals__, value.__closure__, fields)
        if type(value) is types.CellType:
            return _make_cell, (), (access.IN_CELL.get(value, None),), None, None, _fill_cell
        if type(value) is types.MethodType:
            return types.MethodType, (value.__func__, value.__self__)
        if type(value) is weakref.ref and value() is not None:
            return weakref.ref, (value(),)
        return NotImplemented

    def _leave_out(self, value: Any) -> None:
        if self._numbers.setdefault(id(value), len(self.holes)) == len(self.holes):
            self.holes.append(value)


def _is_shared(value: Any) -> bool:
    """Whether every call can be given this very object."""
    kind = kinds.kind_of(value)
    if type(value) is torch.Size:
        return torch.SymInt not in map(type, value)
    if kind is Kind.FUNCTION:
        return "<" not in value.__qualname__
    if kind is Kind.OPAQUE:
        return not kinds.is_stateful(value) and type(value) is not pickle.PickleBuffer
    return kind in (Kind.VALUE, Kind.FIXED, Kind.CLASS, Kind.MODULE)


class Template:
    def __init__(self, value: Any, is_hole: Callable[[Any], bool]) -> None:
        """Raises what pickle does for an object that it cannot take apart."""
        pickler = _Pickler(file := io.BytesIO(), is_hole)
        pickler.dump(value)
        self._bytes = file.getvalue()
        #: What `build` needs a call's own of, or may be given again.
        self.holes = pickler.holes
        #: The lists and dicts that are made anew.
        self.containers = list(pickler.containers.values())

    def build(self, fillings: Sequence[Any]) -> Any:
        unpickler = _Unpickler(io.BytesIO(self._bytes))
        unpickler.fillings = fillings
        return unpickler.load()


class _Unpickler(pickle.Unpickler):
    fillings: Sequence[Any]

    def persistent_load(self, number: int) -> Any:
        return self.fillings[number]
