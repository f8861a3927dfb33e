"""The ways in which one object holds another."""

import collections
import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vmesh._torch.capture.state.kinds import container_of
from vmesh._torch.private import script_module_iterators


class _Missing:
    def __repr__(self) -> str:
        return "nothing"


#: What a place holds when it is empty.
MISSING = _Missing()


def _in_cell(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _in_slot(holder: object, descriptor: Any) -> Any:
    try:
        return descriptor.__get__(holder)
    except AttributeError:
        return MISSING


def _in_script(module: Any) -> tuple[Any, ...]:
    attributes = script_module_iterators(module)["named_attributes_r"]
    return tuple(value for _, value in attributes if not isinstance(value, torch.ScriptModule))


#: What the expressions below may name.
NAMES = {
    "MISSING": MISSING,
    "deque": collections.deque,
    "get": dict.get,
    "in_cell": _in_cell,
    "in_script": _in_script,
    "in_slot": _in_slot,
    "referents": gc.get_referents,
}


class Access:
    def __init__(
        self, expression: str, spelling: str, put: Callable[[Any, Any, Any], object] | None = None
    ) -> None:
        #: Reads the place, with {0} for the holder and {1} for the key. Guards are made of these.
        self.expression = expression
        #: The same for a person, with the holder's name.
        self.spelling = spelling
        self.put = put
        source = f"lambda holder, key: {expression.format('holder', 'key')}"
        self.get: Callable[[Any, Any], Any] = eval(source, dict(NAMES))


def _put_item(holder: Any, key: Any, value: Any) -> None:
    base = container_of(type(holder))
    if value is MISSING:
        base.pop(holder, key, None)
    else:
        base.__setitem__(holder, key, value)


def _put_in_class(cls: type, name: str, value: Any) -> None:
    if value is not MISSING:
        type.__setattr__(cls, name, value)
    elif name in vars(cls):
        type.__delattr__(cls, name)


def _put_in_slot(holder: object, descriptor: Any, value: Any) -> None:
    if value is not MISSING:
        descriptor.__set__(holder, value)
    elif _in_slot(holder, descriptor) is not MISSING:
        descriptor.__delete__(holder)


def _put_in_cell(cell: Any, _: None, value: Any) -> None:
    _put_in_slot(cell, type(cell).cell_contents, value)


ITEM = Access("get({0}, {1}, MISSING)", "{0}[{1!r}]", _put_item)
VARS = Access("vars({0})", "{0}")
IN_CLASS = Access("{0}.__dict__.get({1}, MISSING)", "{0}.{1}", _put_in_class)
IN_SLOT = Access("in_slot({0}, {1})", "{0}.{1.__name__}", _put_in_slot)
IN_CELL = Access("in_cell({0})", "{0}", _put_in_cell)
#: Its key is the cell's position and its name.
CELL = Access("{0}.__closure__[{1}[0]]", "{1[1]}")
FIELD = Access("getattr({0}, {1}, MISSING)", "{0}.{1}")
DEFAULTS = Access("getattr({0}, {1})", "{0}.{1}", setattr)
REFERENT = Access("{0}()", "{0}()")
PROXIED = Access("referents({0})[0]", "{0}")
IN_CONTEXT = Access("{0}.get(MISSING)", "{0}.get()")
IN_SCRIPT = Access("in_script({0})", "{0}")
#: Its holder is a getter of PyTorch's.
FLAG = Access("{0}()", "{0}")
ELEMENTS = {
    list: Access("list.__getitem__({0}, {1})", "{0}[{1}]", _put_item),
    collections.deque: Access("deque.__getitem__({0}, {1})", "{0}[{1}]", _put_item),
    tuple: Access("tuple.__getitem__({0}, {1})", "{0}[{1}]"),
}


def contents_of(holder: Any) -> Any:
    """A shallow copy: a dict for a class or a mapping, an array for bytes, and else a list."""
    if isinstance(holder, type):
        return dict(vars(holder))
    if base := container_of(type(holder)):
        return dict(base.items(holder)) if issubclass(base, dict) else list(base.__iter__(holder))
    return np.array(array_of(holder))


def array_of(holder: Any) -> Any:
    return np.asarray(holder if isinstance(holder, np.ndarray) else memoryview(holder))


def fill(holder: Any, contents: Any) -> None:
    """Gives a container or an array the contents of another."""
    base = container_of(type(holder))
    if base is None and isinstance(holder, bytearray):
        holder[:] = contents.tobytes()
    elif base is None:
        array_of(holder)[...] = contents
    elif issubclass(base, dict):
        base.clear(holder)
        for key, value in contents.items():
            base.__setitem__(holder, key, value)
    else:
        base.clear(holder)
        (base.update if base is set else base.extend)(holder, contents)
