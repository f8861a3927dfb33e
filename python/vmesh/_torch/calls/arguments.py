"""Takes a call's arguments apart: into tensors, other objects, and a key for all the rest."""

from __future__ import annotations

import collections
import contextlib
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vmesh._torch.capture.state.reach import Reach
from vmesh._torch.private import PARAMETER_MARK, count_function_modes, function_modes
from vmesh._torch.tensors.boundary import is_bare

_IN_KEY = frozenset((types.NoneType, bool, str, torch.dtype, torch.device, torch.Size))
_MUTABLE = frozenset((list, dict, collections.OrderedDict))


class Arguments:
    """With `by_value`, every object is a constant that can be hashed, and goes into the key.
    `takes_floats` leaves floats out of that.
    """

    __slots__ = (
        "_by_value",
        "_seen",
        "_takes_floats",
        "args",
        "key",
        "kwargs",
        "objects",
        "tensors",
    )

    def __init__(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        by_value: bool = False,
        takes_floats: bool = False,
    ) -> None:
        self.args, self.kwargs, self._by_value = args, kwargs, by_value
        self._takes_floats = takes_floats
        #: Each once. The function gets a stand-in for it.
        self.tensors: list[Tensor] = []
        #: What guards start from.
        self.objects: list[Any] = []
        self._seen: dict[int, int] = {}
        self.key: tuple[Any, ...] = (*map(self._take, args), *kwargs)
        if kwargs:
            self.key += tuple(map(self._take, kwargs.values()))
        # Such a mode, as `with torch.device(...)` is one, rewrites the function's ops.
        if count_function_modes() and not by_value:
            self.key += tuple(map(self._take, function_modes()))

    def _take(self, value: Any) -> object:
        cls = type(value)
        if issubclass(cls, Tensor) and (self._by_value or is_bare(value)):
            position = self._seen.setdefault(id(value), len(self.tensors))
            if position == len(self.tensors):
                self.tensors.append(value)
            is_parameter = cls is nn.Parameter or PARAMETER_MARK in value.__dict__
            return ~position if is_parameter and not self._by_value else position
        if cls in _IN_KEY:
            return cls, value
        if _is_tuple(cls):
            return cls, *map(self._take, value)
        if cls in _MUTABLE:
            if id(value) in self._seen:
                return None, self._seen[id(value)]
            self._seen[id(value)] = len(self.objects)
            self.objects.append(value)
            if cls is list:
                return cls, *map(self._take, value)
            return cls, tuple(value), *map(self._take, value.values())
        if self._is_constant(cls):
            # 0.0 and -0.0 are equal, and NaN is not equal to itself.
            return cls, repr(value) if cls in (float, complex) else value
        self.objects.append(value)
        return cls

    def _is_constant(self, cls: type) -> bool:
        return self._by_value and not (self._takes_floats and cls is float)

    def name_tensors(self, function: Callable[..., Any]) -> list[str]:
        """As the function would reach each from its parameters."""
        given: dict[str, Any] = {"args": self.args, **self.kwargs}
        with contextlib.suppress(TypeError, ValueError):
            called = function.forward if isinstance(function, nn.Module) else function
            given = inspect.signature(called).bind(*self.args, **self.kwargs).arguments
        names: dict[int, str] = {}
        seen: set[int] = set()

        def visit(value: Any, name: str) -> None:
            if isinstance(value, Tensor):
                names.setdefault(id(value), name)
            elif (type(value) in _MUTABLE or _is_tuple(type(value))) and id(value) not in seen:
                seen.add(id(value))
                items = value.items() if isinstance(value, dict) else enumerate(value)
                list(_copy_items(visit, items, name))

        for name, value in given.items():
            visit(value, name)
        return [names.get(id(tensor), "") for tensor in self.tensors]

    def for_tracing(
        self, reach: Reach, stand_ins: Sequence[Tensor]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The same arguments with stand-ins for their tensors, and so in copies of containers."""
        made = {id(real): fake for real, fake in zip(self.tensors, stand_ins, strict=True)}
        # An optimiser or a module may hold a parameter too, and know it by its identity.
        for position, tensor in enumerate(self.tensors, -len(self.tensors)):
            if isinstance(tensor, nn.Parameter) and not self._by_value:
                made[id(tensor)] = reach.add_root(tensor, "an argument", position).seen
        numbers = iter(range(len(self.objects)))
        roots = []

        def copy(value: Any, name: str) -> Any:
            cls = type(value)
            if id(value) in made or cls in _IN_KEY:
                return made.get(id(value), value)
            if _is_tuple(cls):
                return getattr(cls, "_make", tuple)(_copy_items(copy, enumerate(value), name))
            if cls in _MUTABLE:
                made[id(value)] = twin = cls()
                reach.add_copy(value, twin, name, next(numbers))
                if cls is list:
                    twin += _copy_items(copy, enumerate(value), name)
                else:
                    twin.update(zip(value, _copy_items(copy, value.items(), name), strict=True))
                return twin
            if self._is_constant(cls):
                return value
            roots.append(reach.add_root(value, name, next(numbers)))
            return roots[-1].seen

        args = list(_copy_items(copy, enumerate(self.args), "args"))
        kwargs = {name: copy(value, name) for name, value in self.kwargs.items()}
        roots += [reach.add_root(self.objects[n], "a torch function mode", n) for n in numbers]
        for root in roots:
            reach.follow(root)
        return args, kwargs


def _is_tuple(cls: type) -> bool:
    return cls is tuple or (issubclass(cls, tuple) and hasattr(cls, "_make"))


def _copy_items(copy: Callable[[Any, str], Any], items: Any, name: str) -> Iterator[Any]:
    return (
        copy(item, f"{name}[{key!r}]" if type(key) in (int, str) else name) for key, item in items
    )
