"""The kinds of Python object, by how one is compared with the next call's."""

import array
import collections
import contextvars
import ctypes
import datetime
import decimal
import enum
import fractions
import functools
import io
import pathlib
import random
import sys
import threading
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from vmesh._torch.capture.state import origins
from vmesh._torch.capture.state.origins import Origin
from vmesh._torch.private import STATELESS_PACKAGES


class Kind(enum.Enum):
    #: It cannot change, and an equal one will do.
    VALUE = enum.auto()
    #: Nothing in it can change a result, and it must be the very same object.
    FIXED = enum.auto()
    TENSOR = enum.auto()
    CLASS = enum.auto()
    MODULE = enum.auto()
    FUNCTION = enum.auto()
    #: It holds a few objects in fields that C code reads, as a bound method does.
    WRAPPER = enum.auto()
    #: A built-in container, or an instance of a class that is written in Python, or both.
    OBJECT = enum.auto()
    #: Its state is bytes.
    ARRAY = enum.auto()
    #: A generator of Python's or NumPy's.
    RANDOM = enum.auto()
    #: Its state is hidden in C.
    OPAQUE = enum.auto()


#: Those whose identity a program cannot observe. They are also cheap to hash.
SCALARS = frozenset((types.NoneType, bool, int, float, complex, str, bytes))
#: Those that a symbol can stand for.
NUMBERS = frozenset((int, float, np.float64, np.float32, np.int64))
_VALUES = (
    *(range, frozenset, types.EllipsisType, decimal.Decimal, fractions.Fraction, pathlib.PurePath),
    *(datetime.date, datetime.time, datetime.timedelta, np.generic, np.dtype),
    *(torch.Size, torch.dtype, torch.device, torch.layout, torch.memory_format),
)
# The classes of these packages keep caches and locks, and nothing that a result depends on.
_FIXED_PACKAGES = (
    *("abc", "_abc", "dataclasses", "inspect", "logging", "re", "typing", "_thread"),
    *STATELESS_PACKAGES,
)
_FIELDS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__name__", "__self__"),
    types.MethodWrapperType: ("__name__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    torch.ScriptMethod: ("name", "owner"),
    slice: ("start", "stop", "step"),
}
_CONTAINERS = (collections.OrderedDict, dict, list, tuple, collections.deque, set)
_TRANSPARENT = (
    *(*_CONTAINERS, types.SimpleNamespace, types.CellType, contextvars.ContextVar),
    *(threading.local, torch.nn.Module, torch.Generator),
)
_ARRAYS = (np.ndarray, bytearray, memoryview, array.array, ctypes.Array, ctypes._SimpleCData)
_RANDOM = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
_IMMUTABLE_TYPE = 1 << 8


def kind_of(value: object) -> Kind:
    cls: Any = type(value)
    if cls in SCALARS:
        return Kind.VALUE
    if cls is types.BuiltinMethodType:
        owner = value.__self__  # type: ignore[attr-defined]
        is_function = owner is None or kind_of(owner) in (Kind.MODULE, Kind.OPAQUE, Kind.FIXED)
        if is_function and not is_stateful(owner):
            return Kind.FIXED
    return Kind.FIXED if value is sys.modules else _kind_of_class(cls)


@functools.lru_cache(maxsize=4096)
def _kind_of_class(cls: type) -> Kind:
    for bases, kind in (
        (enum.Enum, Kind.FIXED),
        (_VALUES, Kind.VALUE),
        (torch.Tensor, Kind.TENSOR),
        (type, Kind.CLASS),
        (types.ModuleType, Kind.MODULE),
        (types.FunctionType, Kind.FUNCTION),
        ((*_FIELDS, weakref.ref, types.MappingProxyType, torch.ScriptModule), Kind.WRAPPER),
        (_ARRAYS, Kind.ARRAY),
        (_RANDOM, Kind.RANDOM),
        (_TRANSPARENT, Kind.OBJECT),
    ):
        if issubclass(cls, bases):
            return kind
    if origins.of_class(cls) is Origin.VMESH:
        return Kind.WRAPPER if fields_of(cls) else Kind.VALUE
    if f"{cls.__module__}.".startswith(tuple(f"{x}." for x in _FIXED_PACKAGES)):
        return Kind.FIXED
    return Kind.OBJECT if is_python_class(cls) else Kind.OPAQUE


def fields_of(cls: type) -> tuple[str, ...]:
    """A class of vmesh's that wraps something of the user's names its own."""
    own: tuple[str, ...] = getattr(cls, "_watched_fields", ())
    return next((names for base, names in _FIELDS.items() if issubclass(cls, base)), own)


def container_of(cls: type) -> Any:
    """The built-in container that it is, or None."""
    return next((base for base in _CONTAINERS if issubclass(cls, base)), None)


def is_mutable_class(cls: type) -> bool:
    return not cls.__flags__ & _IMMUTABLE_TYPE


def is_python_class(cls: type) -> bool:
    """Whether its instances' attributes can be hooked."""
    has_attributes = cls.__dictoffset__ != 0 or hasattr(cls, "__slots__")
    return is_mutable_class(cls) and has_attributes


def is_stateful(value: object) -> bool:
    """Whether a method of this object may give another answer next time, for hidden reasons."""
    cls: Any = type(value)
    if _kind_of_class(cls) is not Kind.OPAQUE or callable(value):
        return False
    # pybind11 binds each of its functions to an object of its own.
    is_fixed = (
        cls.__module__ in ("builtins", "pybind11_builtins") or origins.of_class(cls) is Origin.TORCH
    )
    return issubclass(cls, Iterator) or not is_fixed


def is_used_unseen(value: object) -> bool:
    """Whether such an object may also be used with no call that a profile function sees."""
    cls = type(value)
    is_foreign = issubclass(cls, Iterator) or origins.of_class(cls) >= Origin.LIBRARY
    return is_foreign and is_stateful(value) and not issubclass(cls, io.IOBase)


def same_value(first: object, second: object) -> bool:
    """1, 1.0 and True are equal, and so are 0.0 and -0.0, while NaN is not equal to itself."""
    if type(first) is not type(second):
        return False
    if isinstance(first, float | complex | np.inexact):
        return repr(first) == repr(second)
    return bool(first == second)
